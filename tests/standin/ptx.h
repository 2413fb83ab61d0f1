// PTX's instructions for the host compiler. Approximations are rounded correctly here.
#pragma once
#include "device.h"

typedef bool pred;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef __int128 s128;
typedef unsigned char u8, b8;
typedef unsigned short u16, b16, f16, bf16;
typedef unsigned u32, b32;
typedef unsigned long long u64, b64;
typedef unsigned __int128 u128;
typedef float f32;
typedef double f64;
extern "C" int fesetround(int);
#ifdef __x86_64__
enum { downward = 0x400, upward = 0x800, toward_zero = 0xc00 };
#else
enum { upward = 0x400000, downward = 0x800000, toward_zero = 0xc00000 };
#endif

template <class T> T *at(u64 address, unsigned alignment = sizeof(T)) {
    if (address % alignment) _machine->fault(716, "a misaligned address");
    return (T *)address;
}

// For the counters. An address of no stated space may be in any.
using standin::Access, standin::Space;
inline void note(u32 site, Access access, const void *p, u32 bytes) {
    _machine->note(site, access, __isShared(p) ? Space::shared : __isLocal(p) ? Space::other : Space::global, u64(p), bytes);
}
inline void note_loop(u32 site) { _machine->note(site, Access::read, Space::other, 0, 0); }

inline u32 bits(f32 x) { return x != x ? 0x7fffffff : __builtin_bit_cast(u32, x); }
inline u64 bits(f64 x) { return __builtin_bit_cast(u64, x); }
inline f32 ftz(f32 x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }
inline f64 ftz(f64 x) { return fabs(x) < 0x1p-1022 ? copysign(0, x) : x; }
inline f32 from_half(u16 h) { f32 x; return _ptx_cvt_f32_f16(x, h), x; }
inline u16 to_half(f64 x) { u16 h; return _ptx_cvt_rn_f16_f64(h, x), h; }
inline f32 from_bfloat16(u16 h) { return __builtin_bit_cast(f32, u32(h) << 16); }
inline f32 fused(f32 a, f32 b, f32 c) { return fmaf(a, b, c); }
inline f64 fused(f64 a, f64 b, f64 c) { return fma(a, b, c); }
template <class T> T least(T a, T b) { return a == b && __builtin_signbit(f64(b)) ? b : min(a, b); }
template <class T> T most(T a, T b) { return a == b && __builtin_signbit(f64(a)) ? b : max(a, b); }
template <class T> T shl(T a, u32 n) { return n >= 8 * sizeof a ? 0 : u64(a) << n; }
template <class T> T shr(T a, u32 n) { return n >= 8 * sizeof a ? -(a < 0) : a >> n; }

template <class T> T bfe(T a, u32 start, u32 length) {
    start &= 255, length &= 255;
    u32 spare = 8 * sizeof a - min(length, u32(8 * sizeof a));
    return length ? shr(shl(shr(a, start), spare), spare) : 0;
}
template <class T> T bfi(T field, T into, u32 start, u32 length) {
    T mask = shl(T(shl(T(1), length & 255) - 1), start & 255);
    return (into & ~mask) | (shl(field, start & 255) & mask);
}
inline u32 prmt(u32 a, u32 b, u32 choices) {
    u32 result = 0;
    for (int i = 0; i < 4; ++i, choices >>= 4) {
        u8 byte = (u64(b) << 32 | a) >> 8 * (choices & 7);
        result |= u32(choices & 8 ? u8(s8(byte) >> 7) : byte) << 8 * i;
    }
    return result;
}

// In global memory, a float's atomic addition flushes subnormals.
template <class T> T atomic_add(T *p, T a, bool) { return atomicAdd(p, a); }
inline f32 atomic_add(f32 *p, f32 a, bool is_shared) {
    if (is_shared || u64(p) - SHARED_BASE < 1u << 31) return atomicAdd(p, a);
    f32 old = atomicAdd(p, 0);
    return *p = ftz(ftz(old) + ftz(a)), old;
}

inline void ptx___assertfail(u64 message, u64 file, u64 line, u64 function, u64) {
    __assertfail(*(char **)message, *(char **)file, *(u32 *)line, *(char **)function, 1);
}

// The arguments lie in one buffer, each at its own alignment. CUDA reads no more than 32.
inline void ptx_vprintf(u64, u64 format, u64 arguments) {
    char *next = *(char **)arguments;
    int count = 0;
    for (char *text = *(char **)format; *text; ++text) {
        char directive[32] = {*text};
        int length = 1;
        if (*text != '%' || text[1] == '%' || ++count > 32) {
            printf("%c", *text), text += *text == '%' && text[1] == '%';
            continue;
        }
        do directive[length++] = *++text;
        while (*text < 'A' || *text == 'l');
        bool is_real = __builtin_strchr("aAeEfFgG", *text);
        int size = is_real || *text == 's' || text[-1] == 'l' ? 8 : 4;
        next += -u64(next) % size;
        if (is_real) printf(directive, *(f64 *)next);
        else printf(directive, size == 8 ? *(u64 *)next : *(u32 *)next);
        next += size;
    }
}
