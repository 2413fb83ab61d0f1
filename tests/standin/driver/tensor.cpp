// Tensor cores, `ldmatrix` and `cp.async`, with the fragments laid out as the PTX manual has them.
#include <cmath>
#include <deque>

#include "state.h"

namespace standin {
namespace {

// Element `index` of a lane's registers. A TF32 operand's low bits are ignored.
double element(Format format, const unsigned *registers, int index) {
    if (format == Format::tf32) return __builtin_bit_cast(float, registers[index] & ~0x1fffu);
    unsigned bits = registers[index / 2] >> 16 * (index % 2) & 0xffff;
    if (format == Format::bf16) return __builtin_bit_cast(float, bits << 16);
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                : exponent ? std::ldexp(1024 + fraction, exponent - 25) : std::ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

struct Copy { char *to; const void *from; unsigned bytes, read; };
struct Copies { std::deque<std::vector<Copy>> groups; std::vector<Copy> open; } copies[1024];

}  // namespace

// The hardware's order and rounding of the sum are unspecified. Here it is rounded once.
void multiply_fragments(void **lanes) {
    Format format = static_cast<Fragments *>(lanes[0])->format;
    int packed = format == Format::tf32 ? 1 : 2, depth = 8 * packed;
    double a[16][16], b[16][8];
    for (int lane = 0; lane < 32; ++lane) {
        auto &given = *static_cast<Fragments *>(lanes[lane]);
        for (int i = 0; i < 4 * packed; ++i) {
            int word = i / packed, k = lane % 4 * packed + i % packed;
            a[lane / 4 + word % 2 * 8][k + word / 2 * depth / 2] = element(format, given.a, i);
            if (word < 2) b[k + word * depth / 2][lane / 4] = element(format, given.b, i);
        }
    }
    for (int lane = 0; lane < 32; ++lane)
        for (int i = 0; i < 4; ++i) {
            float &c = static_cast<Fragments *>(lanes[lane])->c[i];
            double total = c;
            for (int k = 0; k < depth; ++k) total += a[lane / 4 + i / 2 * 8][k] * b[k][lane % 4 * 2 + i % 2];
            c = total;
        }
}

void distribute_matrices(void **lanes) {
    for (int lane = 0; lane < 32; ++lane) {
        auto &mine = *static_cast<Matrices *>(lanes[lane]);
        for (int matrix = 0; matrix < mine.count; ++matrix)
            for (int half = 0; half < 2; ++half) {
                int row = lane / 4, column = lane % 4 * 2 + half;
                if (mine.transposes) std::swap(row, column);
                const char *from = static_cast<Matrices *>(lanes[8 * matrix + row])->row;
                memcpy((char *)&mine.registers[matrix] + 2 * half, from + 2 * column, 2);
            }
    }
}

// A copy spoils its target at once and fills it as late as it may, so a missing wait or barrier shows.
void start_copy(int thread, char *to, const void *from, unsigned bytes, unsigned read) {
    memset(to, 0xff, bytes);
    copies[thread].open.push_back({to, from, bytes, read});
}

void commit_copies(int thread) { copies[thread].groups.push_back(std::exchange(copies[thread].open, {})); }

void finish_copies(int thread, unsigned pending) {
    for (auto &groups = copies[thread].groups; groups.size() > pending; groups.pop_front())
        for (auto [to, from, bytes, read] : groups.front()) {
            memset(to, 0, bytes);
            if (read) memcpy(to, from, read);
        }
}

void forget_copies(int thread) { copies[thread].groups.clear(), copies[thread].open.clear(); }

}  // namespace standin
