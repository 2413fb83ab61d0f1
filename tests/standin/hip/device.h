// What HIP C++ has beside CUDA C's built-ins, for wavefronts of WAVEFRONT lanes.
//
// The scheduler runs warps of 32, and learns who takes part from the caller's `lanes`. All that a
// wavefront's other lanes would contribute is noise here, so a result that depends on them is wrong.

inline unsigned __lane_id() {
    return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % WAVEFRONT;
}

inline unsigned long long _ballot(unsigned lanes, int test) {
    int first = __lane_id() & 32;
    unsigned long long noise = 0x9e3779b97f4a7c15 >> (64 - WAVEFRONT), own = lanes;
    return (unsigned long long)__ballot_sync(lanes, test) << first | (noise & ~(own << first));
}
#define __ballot(test) _ballot(lanes, test)

// The source lanes are those of AMD's headers, which do not wrap an operand round as CUDA does.
template <class T> T _from_lane(unsigned lanes, T value, int source) {
    T found = __shfl_sync(lanes, value, source & 31);
    return (source % WAVEFRONT ^ __lane_id()) & 32 ? _bits<T>(0xdeadbeefdeadbeef) : found;
}
template <class T> T _shfl(unsigned lanes, T value, int lane, int width = WAVEFRONT) {
    return _from_lane(lanes, value, (__lane_id() & -width) + (lane & (width - 1)));
}
template <class T> T _shfl_up(unsigned lanes, T value, unsigned delta, int width = WAVEFRONT) {
    int self = __lane_id();
    return _from_lane(lanes, value, int(self - delta) < (self & -width) ? self : self - delta);
}
template <class T> T _shfl_down(unsigned lanes, T value, unsigned delta, int width = WAVEFRONT) {
    int self = __lane_id();
    return _from_lane(lanes, value, int(self % width + delta) >= width ? self : self + delta);
}
template <class T> T _shfl_xor(unsigned lanes, T value, int mask, int width = WAVEFRONT) {
    int self = __lane_id();
    return _from_lane(lanes, value, (self ^ mask) >= (self & -width) + width ? self : self ^ mask);
}
#define __shfl(...) _shfl(lanes, __VA_ARGS__)
#define __shfl_up(...) _shfl_up(lanes, __VA_ARGS__)
#define __shfl_down(...) _shfl_down(lanes, __VA_ARGS__)
#define __shfl_xor(...) _shfl_xor(lanes, __VA_ARGS__)

constexpr unsigned lanes = 0;  // outside a warp operation, where nothing is waited for
#define __builtin_amdgcn_wave_barrier() (lanes ? __syncwarp(lanes) : void())
#define __builtin_amdgcn_fence(order, scope)
#define __builtin_amdgcn_is_private __isLocal
#define __builtin_amdgcn_endpgm _machine->exit
