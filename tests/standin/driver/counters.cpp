// Counts what a warp asks of memory, in PTX that was translated with counters.
//
// Threads run one at a time here, so each notes its accesses. At a barrier these are replayed in
// lockstep: the lanes at the earliest site make one request together, and the others wait.
#include <algorithm>
#include <list>
#include <unordered_map>
#include <utility>

#include "state.h"

namespace standin {
namespace {

constexpr uint64_t sector_bytes = 32, cache_sectors = 256 * 1024 / sector_bytes, banks = 32;

struct Note { uint64_t address; unsigned site; unsigned char bytes; Access access; Space space; };
using Request = std::vector<Note>;

// Drops what was used longest ago.
struct Cache {
    std::list<uint64_t> order;
    std::unordered_map<uint64_t, std::list<uint64_t>::iterator> places;

    bool touch(uint64_t sector) {
        auto [place, is_new] = places.try_emplace(sector);
        if (!is_new) order.erase(place->second);
        place->second = order.insert(order.end(), sector);
        if (order.size() > cache_sectors) places.erase(order.front()), order.pop_front();
        return !is_new;
    }
};

std::vector<Note> notes[1024];
Cache cache;

void add(const char *name, long long amount) { state.counts[std::string("work ") + name] += amount; }

// The distinct pieces of `size` bytes that these lanes touch.
std::vector<uint64_t> pieces(const Note *lanes, size_t count, uint64_t size) {
    std::vector<uint64_t> found;
    for (auto lane = lanes; lane < lanes + count; ++lane)
        for (auto at = lane->address / size; at <= (lane->address + lane->bytes - 1) / size; ++at)
            found.push_back(at);
    std::sort(found.begin(), found.end());
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
}

// Reads go through the cache. Writes and atomics always go past it, as they do a GPU's L1.
void count_global(const Request &request) {
    auto sectors = pieces(request.data(), request.size(), sector_bytes);
    auto bytes = request[0].bytes * pieces(request.data(), request.size(), request[0].bytes).size();
    add("requests", 1);
    add("sectors", sectors.size());
    add("least_sectors", (bytes + sector_bytes - 1) / sector_bytes);
    size_t misses = 0;
    for (auto sector : sectors) misses += !cache.touch(sector);
    if (request[0].access == Access::read) add("read_bytes", sector_bytes * misses);
    else if (request[0].access == Access::uncached_read) add("read_bytes", sector_bytes * sectors.size());
    else add("written_bytes", sector_bytes * sectors.size());
    if (request[0].access == Access::atomic) add("global_atomics", request.size());
}

// A bank gives one word at a time. Wide accesses are served half or a quarter of a warp at a time.
void count_shared(const Request &request) {
    size_t step = 32 / std::max(request[0].bytes / 4, 1);
    for (size_t first = 0; first < request.size(); first += step) {
        int words[banks] = {};
        for (auto word : pieces(&request[first], std::min(step, request.size() - first), 4)) ++words[word % banks];
        add("bank_conflicts", *std::max_element(words, words + banks) - 1);
    }
    add("shared_requests", 1);
    if (request[0].access == Access::atomic) add("shared_atomics", request.size());
}

// Counts a warp's next request, if it has one. `next` holds each lane's place in its notes.
bool replay_request(const std::vector<Note> *lanes, size_t *next) {
    unsigned site = -1;
    for (int lane = 0; lane < 32; ++lane)
        if (next[lane] < lanes[lane].size()) site = std::min(site, lanes[lane][next[lane]].site);
    Request global, shared;
    for (int lane = 0; lane < 32; ++lane) {
        if (next[lane] == lanes[lane].size() || lanes[lane][next[lane]].site != site) continue;
        auto &note = lanes[lane][next[lane]++];
        if (note.space != Space::other) (note.space == Space::global ? global : shared).push_back(note);
    }
    if (!global.empty()) count_global(global);
    if (!shared.empty()) count_shared(shared);
    return site != -1u;
}

}  // namespace

void note_access(int thread, unsigned site, Access access, Space space, uint64_t address, unsigned bytes) {
    notes[thread].push_back({address, site, (unsigned char)bytes, access, space});
}

void count_accesses(int threads) {
    size_t next[1024] = {};
    for (bool has_more = true; std::exchange(has_more, false);)  // the warps take turns
        for (int first = 0; first < threads; first += 32) has_more |= replay_request(notes + first, next + first);
    for (int thread = 0; thread < threads; ++thread) notes[thread].clear();
}

void count_launch(const Kernel &kernel, const Launch &launch) {
    auto [grid, block, _] = launch;
    for (auto &thread : notes) thread.clear();  // a fault leaves some behind
    cache = {};
    add("launches", 1);
    add("warps", 1ll * grid.x * grid.y * grid.z * ((block.x * block.y * block.z + 31) / 32));
    ++state.counts["kernels " + std::string(kernel.name) + "/" + std::to_string(kernel.registers) + "/" +
                   std::to_string(kernel.instructions)];
}

}  // namespace standin
