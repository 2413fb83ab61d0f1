// The operations that WGSL lacks, or defines otherwise than the language does. Each paragraph is
// one definition, and a program gets those that it mentions. "T:" lists the types that T stands for.
// A 64-bit integer is its low word, then its high word.

alias long = vec2u;

alias ulong = vec2u;

// Zero, which no compiler can know.
var<private> unknown_zero: u32;

// Hides a constant, which WGSL refuses to overflow or to make infinite.
// T: i32 u32 f32 f64 long ulong bool
fn same_T(a: T) -> T { return a; }

// Drivers regroup floats, as in (a + b) - b, but not across this.
fn rounded_f32(a: f32) -> f32 { return bitcast<f32>(bitcast<u32>(a) ^ unknown_zero); }

fn rounded_f64(a: f64) -> f64 { return bitcast<f64>(bitcast<u64>(a) ^ u64(unknown_zero)); }

// The same number, for a driver that would take a - a for 0 even where a is infinite.
fn another_f32(a: f32) -> f32 { return bitcast<f32>(bitcast<u32>(a) + unknown_zero); }

fn another_f64(a: f64) -> f64 { return bitcast<f64>(bitcast<u64>(a) + u64(unknown_zero)); }

fn pack_words(a: vec2u) -> u64 { return (u64(a.y) << 32u) | u64(a.x); }

fn unpack_words(a: u64) -> vec2u { return vec2u(u32(a), u32(a >> 32u)); }

// T: long ulong
fn add_T(a: T, b: T) -> T { return T(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }

// T: long ulong
fn subtract_T(a: T, b: T) -> T { return T(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }

fn negate_u32(a: u32) -> u32 { return 0u - a; }

// T: long ulong
fn negate_T(a: T) -> T { return subtract_T(T(), a); }

// T: long ulong
fn multiply_T(a: T, b: T) -> T { return T(a.x * b.x, mul_hi_u32(a.x, b.x) + a.x * b.y + a.y * b.x); }

fn mul_hi_u32(a: u32, b: u32) -> u32 {
    let first = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
    return (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u);
}

fn mul_hi_i32(a: i32, b: i32) -> i32 {
    return i32(mul_hi_u32(u32(a), u32(b))) - select(0, b, a < 0) - select(0, a, b < 0);
}

fn full_product(a: u32, b: u32) -> ulong { return ulong(a * b, mul_hi_u32(a, b)); }

fn mul_hi_ulong(a: ulong, b: ulong) -> ulong {
    let first = add_ulong(full_product(a.y, b.x), ulong(mul_hi_u32(a.x, b.x), 0u));
    let second = add_ulong(full_product(a.x, b.y), ulong(first.x, 0u));
    return add_ulong(add_ulong(full_product(a.y, b.y), ulong(first.y, 0u)), ulong(second.y, 0u));
}

fn mul_hi_long(a: long, b: long) -> long {
    let excess = add_long(select(long(), b, is_negative(a)), select(long(), a, is_negative(b)));
    return subtract_long(mul_hi_ulong(a, b), excess);
}

fn is_negative(a: long) -> bool { return i32(a.y) < 0; }

fn negated_if(a: long, test: bool) -> long { return select(a, negate_long(a), test); }

// T: long ulong
fn equal_T(a: T, b: T) -> bool { return all(a == b); }

fn less_ulong(a: ulong, b: ulong) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }

fn less_long(a: long, b: long) -> bool { return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y); }

// T: long ulong
fn at_most_T(a: T, b: T) -> bool { return !less_T(b, a); }

// T: long ulong
fn min_T(a: T, b: T) -> T { return select(a, b, less_T(b, a)); }

// T: long ulong
fn max_T(a: T, b: T) -> T { return select(a, b, less_T(a, b)); }

fn abs_long(a: long) -> long { return negated_if(a, is_negative(a)); }

// The quotient, then the remainder. By zero they are 0 and the dividend.
fn divided(a: ulong, b: ulong) -> vec4u {
    if (a.y | b.y) == 0u { return vec4u(divide_u32(a.x, b.x), 0u, rem_u32(a.x, b.x), 0u); }
    var quotient = ulong();
    var rest = a;
    for (var at = select(-1, clz_ulong(b) - clz_ulong(a), any(b != ulong())); at >= 0; at--) {
        let part = shl_ulong(b, u32(at));
        let fits = !less_ulong(rest, part);
        rest = select(rest, subtract_ulong(rest, part), fits);
        quotient = shl_ulong(quotient, 1u) | ulong(u32(fits), 0u);
    }
    return vec4u(quotient, rest);
}

// T: i32 u32
fn divide_T(a: T, b: T) -> T { return select(a / b, 0, b == 0); }

// T: i32 u32
fn rem_T(a: T, b: T) -> T { return a - divide_T(a, b) * b; }

fn divide_ulong(a: ulong, b: ulong) -> ulong { return divided(a, b).xy; }

fn rem_ulong(a: ulong, b: ulong) -> ulong { return divided(a, b).zw; }

fn divide_long(a: long, b: long) -> long {
    return negated_if(divided(abs_long(a), abs_long(b)).xy, is_negative(a ^ b));
}

fn rem_long(a: long, b: long) -> long {
    return negated_if(divided(abs_long(a), abs_long(b)).zw, is_negative(a));
}

// T: u32 ulong
fn floor_divide_T(a: T, b: T) -> T { return divide_T(a, b); }

// T: u32 ulong
fn mod_T(a: T, b: T) -> T { return rem_T(a, b); }

fn floor_divide_i32(a: i32, b: i32) -> i32 {
    return divide_i32(a, b) - i32((rem_i32(a, b) != 0) & (b != 0) & ((a ^ b) < 0));
}

fn mod_i32(a: i32, b: i32) -> i32 { return a - floor_divide_i32(a, b) * b; }

fn floor_divide_long(a: long, b: long) -> long {
    let parts = divided(abs_long(a), abs_long(b));
    let is_inexact = any(parts.zw != long()) & any(b != long());
    return select(parts.xy, select(negate_long(parts.xy), ~parts.xy, is_inexact), is_negative(a ^ b));
}

fn mod_long(a: long, b: long) -> long {
    return subtract_long(a, multiply_long(floor_divide_long(a, b), b));
}

// T: long ulong
fn count_T(a: T) -> u32 { return select(64u, a.x, a.y == 0u); }

// T: i32 u32
fn shl_T(a: T, n: u32) -> T { return select(0, a << n, n < 32u); }

fn shr_u32(a: u32, n: u32) -> u32 { return select(0u, a >> n, n < 32u); }

fn shr_i32(a: i32, n: u32) -> i32 { return a >> min(n, 31u); }

// T: long ulong
fn shl_T(a: T, count: u32) -> T {
    let n = min(count, 64u);
    return T(shl_u32(a.x, n), shl_u32(a.y, n) | shr_u32(a.x, 32u - n) | shl_u32(a.x, n - 32u));
}

fn shr_ulong(a: ulong, count: u32) -> ulong {
    let n = min(count, 64u);
    return ulong(shr_u32(a.x, n) | shl_u32(a.y, 32u - n) | shr_u32(a.y, n - 32u), shr_u32(a.y, n));
}

fn shr_long(a: long, n: u32) -> long {
    let sign = long(u32(i32(a.y) >> 31u));
    return shr_ulong(a ^ sign, n) ^ sign;
}

// T: i32 u32
fn popc_T(a: T) -> i32 { return i32(countOneBits(u32(a))); }

// T: i32 u32
fn clz_T(a: T) -> i32 { return i32(countLeadingZeros(u32(a))); }

// T: i32 u32
fn ffs_T(a: T) -> i32 { return i32(firstTrailingBit(u32(a)) + 1u); }

// T: i32 u32
fn brev_T(a: T) -> T { return T(reverseBits(u32(a))); }

// T: long ulong
fn popc_T(a: T) -> i32 { return popc_u32(a.x) + popc_u32(a.y); }

// T: long ulong
fn clz_T(a: T) -> i32 { return select(clz_u32(a.y), 32 + clz_u32(a.x), a.y == 0u); }

// T: long ulong
fn ffs_T(a: T) -> i32 { return select(ffs_u32(a.x), 32 + ffs_u32(a.y), (a.x == 0u) & (a.y != 0u)); }

// T: long ulong
fn brev_T(a: T) -> T { return reverseBits(a.yx); }

fn float_as_int_f32(a: f32) -> i32 { return bitcast<i32>(a); }

fn float_as_uint_f32(a: f32) -> u32 { return bitcast<u32>(a); }

fn int_as_float_i32(a: i32) -> f32 { return bitcast<f32>(a); }

fn uint_as_float_u32(a: u32) -> f32 { return bitcast<f32>(a); }

fn double_as_long_f64(a: f64) -> long { return unpack_words(bitcast<u64>(a)); }

fn long_as_double_long(a: long) -> f64 { return bitcast<f64>(pack_words(a)); }

// A driver may suppose that there is no NaN or infinity, so these look at the bits.
fn isnan_f32(a: f32) -> bool { return (bitcast<u32>(a) & 0x7fffffffu) > 0x7f800000u; }

fn isfinite_f32(a: f32) -> bool { return (bitcast<u32>(a) & 0x7fffffffu) < 0x7f800000u; }

fn isnan_f64(a: f64) -> bool { return (bitcast<u64>(a) << 1u) > 0xffe0000000000000lu; }

fn isfinite_f64(a: f64) -> bool { return (bitcast<u64>(a) << 1u) < 0xffe0000000000000lu; }

// T: f32 f64
fn isinf_T(a: T) -> bool { return !isnan_T(a) & !isfinite_T(a); }

fn copysign_f32(a: f32, b: f32) -> f32 {
    return bitcast<f32>((bitcast<u32>(a) & 0x7fffffffu) | (bitcast<u32>(b) & 0x80000000u));
}

fn copysign_f64(a: f64, b: f64) -> f64 {
    return bitcast<f64>((bitcast<u64>(a) & 0x7ffffffffffffffflu) | ((bitcast<u64>(b) >> 63u) << 63u));
}

// T: f32 f64
fn min_T(a: T, b: T) -> T { return select(select(min(a, b), a, isnan_T(b)), b, isnan_T(a)); }

// T: f32 f64
fn max_T(a: T, b: T) -> T { return select(select(max(a, b), a, isnan_T(b)), b, isnan_T(a)); }

// T: f32 f64
fn minimum_T(a: T, b: T) -> T { return select(select(min(a, b), b, isnan_T(b)), a, isnan_T(a)); }

// T: f32 f64
fn maximum_T(a: T, b: T) -> T { return select(select(max(a, b), b, isnan_T(b)), a, isnan_T(a)); }

fn rsqrt_f64(a: f64) -> f64 { return 1 / sqrt(a); }

// The upper half of the digits, so that products of halves are exact.
fn upper_f32(a: f32) -> f32 { return bitcast<f32>((bitcast<u32>(a) + 0x800u) & 0xfffff000u); }

fn upper_f64(a: f64) -> f64 { return bitcast<f64>(((bitcast<u64>(a) + 0x4000000lu) >> 27u) << 27u); }

// For a device whose fma rounds the product: Dekker's exact product, and Knuth's exact sum.
// T: f32 f64
fn fused_T(a: T, b: T, c: T) -> T {
    let high = vec2(upper_T(a), upper_T(b));
    let low = vec2(rounded_T(a - high.x), rounded_T(b - high.y));
    let product = rounded_T(a * b);
    let most = rounded_T(rounded_T(high.x * high.y - product) + high.x * low.y);
    let lost = rounded_T(rounded_T(most + low.x * high.y) + low.x * low.y);
    let sum = rounded_T(product + c);
    let part = rounded_T(sum - product);
    let error = rounded_T(rounded_T(product - rounded_T(sum - part)) + rounded_T(c - part));
    let rest = rounded_T(error + lost);
    return select(sum, sum + rest, isfinite_T(rest) & (rest != 0));
}

// T: long ulong
fn T_of_i32(a: i32) -> T { return T(u32(a), u32(a >> 31u)); }

// T: long ulong
fn T_of_u32(a: u32) -> T { return T(a, 0u); }

// T: long ulong
fn i32_of_T(a: T) -> i32 { return i32(a.x); }

// T: long ulong
fn u32_of_T(a: T) -> u32 { return a.x; }

fn f32_of_f64(a: f64) -> f32 { return rounded_f32(f32(a)); }

// A driver would skip the rounding of an integer that becomes a float and then a double.
fn f64_of_f32(a: f32) -> f64 { return f64(rounded_f32(a)); }

// T: f32 f64
fn i32_of_T(a: T) -> i32 { return select(select(i32(a), 0x7fffffff, a >= 0x1p31), 0, isnan_T(a)); }

// T: f32 f64
fn u32_of_T(a: T) -> u32 { return select(select(u32(a), 0xffffffffu, a >= 0x1p32), 0u, isnan_T(a)); }

// T: f32 f64
fn ulong_of_T(a: T) -> ulong {
    let high = trunc(a * 0x1p-32);
    let whole = select(ulong(u32(a - high * 0x1p32), u32(high)), ~ulong(), a >= 0x1p64);
    return select(whole, ulong(), isnan_T(a) | (a < 0));
}

// T: f32 f64
fn long_of_T(a: T) -> long {
    let most = select(long(0xffffffffu, 0x7fffffffu), long(0u, 0x80000000u), a < 0);
    return negated_if(min_ulong(ulong_of_T(abs(a)), most), a < 0);
}

// The bits that are shifted out leave a trace in the lowest, so that there is one rounding.
fn f32_of_ulong(a: ulong) -> f32 {
    let n = 32u - countLeadingZeros(a.y);
    return ldexp(f32(shr_ulong(a, n).x | u32(shl_u32(a.x, 32u - n) != 0u)), i32(n));
}

fn f64_of_ulong(a: ulong) -> f64 { return f64(a.y) * 0x1p32 + f64(a.x); }

// T: f32 f64
fn T_of_long(a: long) -> T { return T_of_ulong(abs_long(a)) * select(T(1), T(-1), is_negative(a)); }

// An inexact float is made odd, so that rounding it again to 16 bits gives the nearest value.
fn made_odd(near: f32, is_exact: bool, is_too_large: bool) -> f32 {
    let odd = bitcast<f32>((bitcast<u32>(near) - u32(is_too_large)) | 1u);
    return select(odd, near, is_exact | isnan_f32(near));
}

fn odd_of_f64(a: f64) -> f32 {
    let near = f32_of_f64(a);
    return made_odd(near, f64(near) == a, abs(f64(near)) > abs(a));
}

fn odd_of_ulong(a: ulong) -> f32 {
    let near = f32_of_ulong(a);
    return made_odd(near, all(ulong_of_f32(near) == a), less_ulong(a, ulong_of_f32(near)));
}

fn odd_of_long(a: long) -> f32 { return odd_of_ulong(abs_long(a)) * select(1f, -1f, is_negative(a)); }

fn odd_of_i32(a: i32) -> f32 { return odd_of_long(long_of_i32(a)); }

fn odd_of_u32(a: u32) -> f32 { return odd_of_ulong(ulong_of_u32(a)); }

// A half or a bfloat16 is its bits. WGSL's own conversions may round either way.
fn f32_of_bfloat16(a: u32) -> f32 { return bitcast<f32>(a << 16u); }

fn bfloat16_of_f32(a: f32) -> u32 {
    let bits = bitcast<u32>(a);
    return select((bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u, 0x7fc0u, isnan_f32(a));
}

fn f32_of_half(a: u32) -> f32 {
    let size = a & 0x7fffu;
    let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    let bits = select(normal, bitcast<u32>(f32(size) * 0x1p-24), size < 0x400u);
    return bitcast<f32>(bits | ((a & 0x8000u) << 16u));
}

fn half_of_f32(a: f32) -> u32 {
    let size = bitcast<u32>(a) & 0x7fffffffu;
    let normal = min((size - 0x38000000u + 0xfffu + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
    let bits = select(normal, u32(round(abs(a) * 0x1p24)), size < 0x38800000u);
    return select(bits, 0x7e00u, isnan_f32(a)) | ((bitcast<u32>(a) >> 16u) & 0x8000u);
}
