// CUDA C's built-ins for the host compiler. It includes no system header, to keep builds quick.
#pragma once
#include "module.h"

#define __CUDACC_RTC__
#define __global__
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __shared__ static __attribute__((section("standin_shared")))
#define assert(test) ((test) ? (void)0 : __assertfail(#test, __FILE__, __LINE__, __func__, 1))

typedef decltype(sizeof 0) size_t;
typedef standin::Triple dim3, uint3;

static standin::Machine *_machine;
__shared__ char _first_shared __attribute__((used));
extern "C" {
extern char __start_standin_shared[], __stop_standin_shared[];
__align__(16) char _dynamic_shared[standin::most_shared_bytes + standin::shared_guard_bytes];
int printf(const char *, ...);
int dprintf(int, const char *, ...);
}

#define threadIdx (_machine->thread)
#define blockIdx (_machine->block)
#define blockDim (_machine->block_dim)
#define gridDim (_machine->grid_dim)
constexpr int warpSize = 32;

#define _VECTORS(T) \
    struct __align__(2 * sizeof(T)) T##2 { T x, y; }; \
    struct T##3 { T x, y, z; }; \
    struct __align__(16) T##4 { T x, y, z, w; }; \
    inline T##2 make_##T##2(T x, T y) { return {x, y}; } \
    inline T##3 make_##T##3(T x, T y, T z) { return {x, y, z}; } \
    inline T##4 make_##T##4(T x, T y, T z, T w) { return {x, y, z, w}; }
_VECTORS(int) _VECTORS(float) _VECTORS(double)

// Maths

#define _F1(name) extern "C" double name(double); extern "C" float name##f(float);
#define _F2(name) extern "C" double name(double, double); extern "C" float name##f(float, float);
_F1(floor) _F1(ceil) _F1(trunc) _F1(rint) _F1(round) _F1(sqrt) _F1(cbrt) _F1(fabs)
_F1(exp) _F1(exp2) _F1(exp10) _F1(expm1) _F1(log) _F1(log2) _F1(log10) _F1(log1p)
_F1(sin) _F1(cos) _F1(tan) _F1(asin) _F1(acos) _F1(atan) _F1(sinh) _F1(cosh) _F1(tanh)
_F1(asinh) _F1(acosh) _F1(atanh) _F1(erf) _F1(erfc) _F1(lgamma) _F1(tgamma)
_F2(pow) _F2(hypot) _F2(atan2) _F2(copysign) _F2(fmod) _F2(fmin) _F2(fmax)
extern "C" {
double fma(double, double, double), ldexp(double, int);
float fmaf(float, float, float), ldexpf(float, int);
int abs(int);
long long llabs(long long);
}
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return rsqrt(x); }
inline float __expf(float x) { return expf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline bool isnan(double x) { return __builtin_isnan(x); }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }

inline double erfinv(double y) {
    double size = fabs(y);
    if (!(size < 1)) return size == 1 ? y * __builtin_inf() : __builtin_nan("");
    double x = size < 0.5 ? size * 0.886226925452758 : sqrt(-log(1 - size));
    for (int step = 0; step < 30; ++step) {
        double error = size < 0.5 ? erf(x) - size : (1 - size) - erfc(x);
        x -= error / (1.1283791670955126 * exp(-x * x) + x * error);  // Halley's method
    }
    return copysign(x, y);
}
inline float erfinvf(float y) { return erfinv(y); }

template <class A, class B> auto min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> auto max(A a, B b) { return b > a || a != a ? b : a; }

// Conversions. As on the GPU, NaN gives the top bit unless both types have 32 bits.

template <class To, class From> To _bits(From from) {
    To to = 0;
    __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}
template <class To, class From> To _saturated(From x) {
    To top = To(1ULL << (8 * sizeof(To) - 1)), least = top < 0 ? top : 0, most = ~least;
    if (x != x) return sizeof(To) + sizeof(From) == 8 ? 0 : top;
    return x <= From(least) ? least : x >= From(most) ? most : To(x);
}
#define _TO(From, name, To) \
    inline To __##From##2##name##_rz(From x) { return _saturated<To, From>(x); } \
    inline To __##From##2##name##_rd(From x) { return _saturated<To, From>(floor(x)); } \
    inline To __##From##2##name##_ru(From x) { return _saturated<To, From>(ceil(x)); } \
    inline To __##From##2##name##_rn(From x) { return _saturated<To, From>(rint(x)); }
#define _FROM(T) _TO(T, int, int) _TO(T, uint, unsigned) _TO(T, ll, long long) _TO(T, ull, unsigned long long)
_FROM(float) _FROM(double)

#define __float_as_int(x) _bits<int, float>(x)
#define __float_as_uint(x) _bits<unsigned, float>(x)
#define __int_as_float(x) _bits<float, int>(x)
#define __uint_as_float(x) _bits<float, unsigned>(x)
#define __double_as_longlong(x) _bits<long long, double>(x)
#define __longlong_as_double(x) _bits<double, long long>(x)

// Inline PTX is rewritten to calls of these.

inline void _ptx_exit() { _machine->exit(); }
inline void _ptx_mov_b64(const void *) {}
inline void _ptx_mov_u32_laneid(int &lane) { lane = _machine->lane; }
inline void _ptx_cvt_f32_f16(float &wide, unsigned short h) {
    int exponent = h >> 10 & 31, fraction = h & 1023;
    if (exponent == 31) wide = fraction ? __builtin_nanf("") : __builtin_inff();
    else wide = exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
    if (h >> 15) wide = -wide;
}
inline void _ptx_cvt_rn_f16_f64(unsigned short &h, double x) {
    int exponent = -14;
    while (exponent < 16 && fabs(x) >= ldexp(2, exponent)) ++exponent;
    double bits = (exponent + 14) * 1024 + rint(ldexp(fabs(x), 10 - exponent));
    h = x != x ? 0x7fff : int(fmin(bits, 0x7c00)) | (__builtin_signbit(x) ? 0x8000 : 0);
}
#define _ptx_cvt_rn_f16_f32 _ptx_cvt_rn_f16_f64

// Bits

inline int __popc(unsigned x) { int n = 0; for (; x; x &= x - 1) ++n; return n; }
inline int __popcll(unsigned long long x) { return __popc(x) + __popc(x >> 32); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned long long __brevll(unsigned long long x) {
    unsigned long long reversed = 0;
    for (int bit = 0; bit < 64; ++bit) reversed = reversed << 1 | (x >> bit & 1);
    return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }
inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
template <class T> T __ldg(const T *p) { return *p; }

// Atomics. One thread runs at a time, and one that may be spinning on a lock lets others run.

template <class T> struct _Same { typedef T type; };
inline bool __isLocal(const void *p) { return _machine->is_local(p); }
#define _ATOMIC(name, update, yields) \
    template <class T> T name(T *p, typename _Same<T>::type a, typename _Same<T>::type b = 0) { \
        if (__isLocal(p)) _machine->fault(717, "an atomic on local memory"); \
        if (yields) _machine->yield(); \
        T old = *p; \
        *p = update; \
        return old; \
    }
_ATOMIC(atomicAdd, old + a, a == 0) _ATOMIC(atomicSub, old - a, false)
_ATOMIC(atomicMin, min(old, a), false) _ATOMIC(atomicMax, max(old, a), false)
_ATOMIC(atomicAnd, old & a, false) _ATOMIC(atomicOr, old | a, false) _ATOMIC(atomicXor, old ^ a, false)
_ATOMIC(atomicInc, old >= a ? 0 : old + 1, false)
_ATOMIC(atomicDec, old == 0 || old > a ? a : old - 1, false)
_ATOMIC(atomicExch, a, true) _ATOMIC(atomicCAS, old == a ? b : old, true)
inline void __threadfence() { _machine->yield(); }

// Barriers and warps

static void __syncthreads() { _machine->barrier(__builtin_return_address(0)); }
#define _VOTE(T, name, op) \
    inline T name(unsigned mask, int test) { return _machine->warp(standin::WarpOp::op, mask, test != 0, 0, 32); }
_VOTE(unsigned, __ballot_sync, ballot) _VOTE(int, __any_sync, any) _VOTE(int, __all_sync, all)
inline void __syncwarp(unsigned mask = ~0u) { _machine->warp(standin::WarpOp::sync, mask, 0, 0, 32); }
#define _SHUFFLE(name, op) \
    template <class T> T name(unsigned mask, T value, int operand, int width = 32) { \
        auto bits = _bits<unsigned long long>(value); \
        return _bits<T>(_machine->warp(standin::WarpOp::op, mask, bits, operand, width)); \
    }
_SHUFFLE(__shfl_sync, index) _SHUFFLE(__shfl_up_sync, up)
_SHUFFLE(__shfl_down_sync, down) _SHUFFLE(__shfl_xor_sync, butterfly)

inline void __trap() { _machine->fault(719, "a trap"); }
inline void __assertfail(const char *message, const char *file, unsigned line, const char *function, size_t) {
    dprintf(2, "%s:%u: %s: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n", file, line,
            function, blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z, message);
    _machine->fault(710, "a failed assertion");
}

#include "tensor.h"

// Calling a kernel

template <class T> constexpr size_t _pointee_alignment() {
    if constexpr (requires(T p) { sizeof *p; }) return alignof(decltype(*T()));
    else if constexpr (requires(T view) { sizeof *view.data; })
        return __builtin_offsetof(T, data) ? 0 : alignof(decltype(*T().data));
    else return 0;
}
template <auto kernel, class Type = decltype(kernel)> struct _Entry;
template <auto kernel, class... T> struct _Entry<kernel, void (*)(T...)> {
    static constexpr standin::Parameter parameters[] = {{sizeof(T), _pointee_alignment<T>()}..., {}};
    template <size_t... sizes> static constexpr bool has_sizes = ((sizes == sizeof(T)) && ...);
    template <size_t... i> static void run(void **arguments) { kernel(*(T *)arguments[i]...); }
};
