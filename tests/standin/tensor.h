// The instructions that feed and drive tensor cores, for CUDA C and for PTX alike.
#pragma once

// Addresses in shared memory have 32 bits, so they count from below this library.
#define SHARED_BASE ((size_t)&_machine / 1024 * 1024 - (1 << 30))

inline bool __isShared(const void *p) {
    return (__start_standin_shared <= p && p < __stop_standin_shared) ||
           size_t(p) - size_t(_dynamic_shared) < sizeof _dynamic_shared;
}
inline size_t __cvta_generic_to_shared(const void *p) { return size_t(p) - SHARED_BASE; }

inline char *_in_shared(unsigned address, unsigned alignment) {
    char *p = (char *)(SHARED_BASE + address);
    if (!__isShared(p)) _machine->fault(700, "an address outside shared memory");
    if (address % alignment) _machine->fault(716, "a misaligned address");
    return p;
}

// The operands are those of the instruction, in order. Each is a float or its bits.
template <class T>
void _mma(standin::Format format, T &d0, T &d1, T &d2, T &d3, unsigned a0, unsigned a1, unsigned a2, unsigned a3,
          unsigned b0, unsigned b1, auto c0, auto c1, auto c2, auto c3) {
    standin::Fragments mine = {format, {a0, a1, a2, a3}, {b0, b1},
                               {_bits<float>(c0), _bits<float>(c1), _bits<float>(c2), _bits<float>(c3)}};
    _machine->multiply(&mine, __builtin_return_address(0));
    d0 = _bits<T>(mine.c[0]), d1 = _bits<T>(mine.c[1]), d2 = _bits<T>(mine.c[2]), d3 = _bits<T>(mine.c[3]);
}
#define _ptx_mma_sync_aligned_m16n8k16_row_col_f32_f16_f16_f32(...) _mma(standin::Format::f16, __VA_ARGS__)
#define _ptx_mma_sync_aligned_m16n8k16_row_col_f32_bf16_bf16_f32(...) _mma(standin::Format::bf16, __VA_ARGS__)
#define _ptx_mma_sync_aligned_m16n8k8_row_col_f32_tf32_tf32_f32(...) _mma(standin::Format::tf32, __VA_ARGS__)

// Only the first eight lanes for each matrix have to give an address.
template <class... T> void _ldmatrix(bool transposes, unsigned address, T &...registers) {
    standin::Matrices mine = {sizeof...(T), transposes};
    if (_machine->lane < 8 * sizeof...(T)) mine.row = _in_shared(address, 16);
    _machine->load_matrices(&mine, __builtin_return_address(0));
    int next = 0;
    ((registers = mine.registers[next++]), ...);
}
#define _ptx_ldmatrix_sync_aligned_m8n8_x4_shared_b16(a, b, c, d, at) _ldmatrix(false, at, a, b, c, d)
#define _ptx_ldmatrix_sync_aligned_m8n8_x4_trans_shared_b16(a, b, c, d, at) _ldmatrix(true, at, a, b, c, d)

inline void _copy_async(unsigned to, const void *from, unsigned bytes, unsigned read) {
    if (size_t(from) % bytes) _machine->fault(716, "a misaligned address");
    if (read > bytes) _machine->fault(715, "a copy that reads more than it writes");
    _machine->copy_async(_in_shared(to, bytes), from, bytes, read);
}
#define _ptx_cp_async_cg_shared_global(to, from, read) _copy_async(to, from, 16, read)
inline void _ptx_cp_async_commit_group() { _machine->commit_copies(); }
inline void _ptx_cp_async_wait_group(unsigned pending) { _machine->wait_for_copies(pending); }

inline unsigned short _to_bfloat16(float x) {
    unsigned bits = _bits<unsigned>(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
inline void _ptx_cvt_rn_bf16x2_f32(unsigned &pair, float high, float low) {
    pair = _to_bfloat16(high) << 16 | _to_bfloat16(low);
}
inline void _ptx_cvt_rn_f16x2_f32(unsigned &pair, float high, float low) {
    unsigned short halves[2];
    _ptx_cvt_rn_f16_f32(halves[0], low), _ptx_cvt_rn_f16_f32(halves[1], high);
    pair = halves[1] << 16 | halves[0];
}
inline void _ptx_cvt_rna_tf32_f32(unsigned &bits, float x) {
    bits = x != x ? 0x7fffe000 : (_bits<unsigned>(x) + 0x1000) & ~0x1fffu;
}
