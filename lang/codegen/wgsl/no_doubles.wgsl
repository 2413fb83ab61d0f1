// On a device with no float64, a double is its bits, and these replace WGSL's operations and their
// namesakes in support.wgsl. They round as IEEE 754 does, and are far too slow for arrays' elements.

alias f64 = vec2u;

fn rounded_f64(a: f64) -> f64 { return a; }

fn another_f64(a: f64) -> f64 { return a; }

fn double_as_long_f64(a: f64) -> long { return a; }

fn long_as_double_long(a: long) -> f64 { return a; }

fn f32_of_f64(a: f64) -> f32 {
    let size = a.y & 0x7fffffffu;
    let kept = ((size - 0x38000000u) << 3u) | (a.x >> 29u);
    var bits = kept + (((a.x & 0x1fffffffu) + 0xfffffffu + (kept & 1u)) >> 29u);
    bits = select(select(bits, 0u, size < 0x38100000u), 0x7f800000u, size >= 0x47f00000u);
    bits = select(bits, 0x7fc00000u, isnan_f64(a));
    return bitcast<f32>(bits | (a.y & 0x80000000u));
}

// A finite double is its digits times 2 to its power. A subnormal one counts as zero.
fn digits(a: f64) -> ulong {
    return select(ulong(a.x, (a.y & 0xfffffu) | 0x100000u), ulong(), power(a) == -1075);
}

fn power(a: f64) -> i32 { return i32((a.y >> 20u) & 0x7ffu) - 1075; }

fn is_zero(a: f64) -> bool { return power(a) == -1075; }

fn isfinite_f64(a: f64) -> bool { return power(a) < 972; }

fn isnan_f64(a: f64) -> bool { return (a.y & 0x7fffffffu) + u32(a.x != 0u) > 0x7ff00000u; }

// The double nearest to number * 2^scale, with the top bit of `sign`. If that is not all of the
// value, `number` has more than 54 bits and the value is a little larger.
fn nearest(sign: u32, number: ulong, scale: i32, is_all: bool) -> f64 {
    let zeros = clz_ulong(number);
    let top = shl_ulong(number, u32(zeros));
    let kept = shr_ulong(top, 11u);
    let carry = (((top.x & 0x7ffu) | u32(!is_all)) + 0x3ffu + (kept.x & 1u)) >> 11u;
    let exponent = scale - zeros + 1086;
    var bits = add_ulong(kept, ulong(carry, u32(exponent - 1) << 20u));
    bits = select(bits, ulong(0u, 0x7ff00000u), exponent > 2046);
    return select(bits, ulong(), (exponent < 1) | (zeros == 64)) | ulong(0u, sign & 0x80000000u);
}

// Where an operand is infinite or NaN, or a divisor is zero, floats give the right result.
fn as_if(a: f64) -> f32 {
    return rounded_f32(select(f32_of_f64(a), select(1f, -1f, is_negative(a)), isfinite_f64(a) & !is_zero(a)));
}

fn f64_of_f32(a: f32) -> f64 {
    let bits = bitcast<u32>(a);
    let exponent = (bits >> 23u) & 0xffu;
    let high = ((bits & 0x7fffffffu) >> 3u) + select(0x38000000u, 0x70000000u, exponent == 0xffu);
    return select(f64(bits << 29u, high), f64(), exponent == 0u) | f64(0u, bits & 0x80000000u);
}

fn f64_of_ulong(a: ulong) -> f64 { return nearest(0u, a, 0, true); }

fn f64_of_long(a: long) -> f64 { return nearest(a.y, abs_long(a), 0, true); }

// T: i32 u32
fn f64_of_T(a: T) -> f64 { return f64_of_long(long_of_T(a)); }

fn ulong_of_f64(a: f64) -> ulong {
    let whole = shl_ulong(digits(a), u32(power(a))) | shr_ulong(digits(a), u32(-power(a)));
    return select(select(whole, ~ulong(), power(a) > 11), ulong(), is_negative(a) | isnan_f64(a));
}

fn long_of_f64(a: f64) -> long {
    let most = select(long(0xffffffffu, 0x7fffffffu), long(0u, 0x80000000u), is_negative(a));
    return negated_if(min_ulong(ulong_of_f64(abs_f64(a)), most), is_negative(a));
}

fn i32_of_f64(a: f64) -> i32 {
    return i32(max_long(min_long(long_of_f64(a), long(0x7fffffffu, 0u)), long(0x80000000u, ~0u)).x);
}

fn u32_of_f64(a: f64) -> u32 { return min_ulong(ulong_of_f64(a), ulong(~0u, 0u)).x; }

fn negate_f64(a: f64) -> f64 { return a ^ f64(0u, 0x80000000u); }

fn abs_f64(a: f64) -> f64 { return a & f64(~0u, 0x7fffffffu); }

fn rank(a: f64) -> long { return select(negated_if(abs_f64(a), is_negative(a)), long(), is_zero(a)); }

fn less_f64(a: f64, b: f64) -> bool { return less_long(rank(a), rank(b)) & !isnan_f64(a) & !isnan_f64(b); }

fn equal_f64(a: f64, b: f64) -> bool { return all(rank(a) == rank(b)) & !isnan_f64(a); }

fn at_most_f64(a: f64, b: f64) -> bool { return less_f64(a, b) | equal_f64(a, b); }

fn min_f64(a: f64, b: f64) -> f64 { return select(a, b, less_f64(b, a) | isnan_f64(a)); }

fn max_f64(a: f64, b: f64) -> f64 { return select(a, b, less_f64(a, b) | isnan_f64(a)); }

fn add_f64(a: f64, b: f64) -> f64 {
    if !(isfinite_f64(a) & isfinite_f64(b)) { return f64_of_f32(as_if(a) + as_if(b)); }
    let large = select(a, b, less_ulong(abs_f64(a), abs_f64(b)));
    let small = a ^ b ^ large;
    let gap = u32(power(large) - power(small));
    let whole = shl_ulong(digits(small), 10u);
    var part = shr_ulong(whole, gap);
    part.x |= u32(any(shl_ulong(part, gap) != whole));
    let sum = add_ulong(shl_ulong(digits(large), 10u), negated_if(part, is_negative(a ^ b)));
    return nearest(select(large.y, a.y & b.y, all(sum == ulong())), sum, power(large) - 10, true);
}

fn subtract_f64(a: f64, b: f64) -> f64 { return add_f64(a, negate_f64(b)); }

fn multiply_f64(a: f64, b: f64) -> f64 {
    if !(isfinite_f64(a) & isfinite_f64(b)) { return f64_of_f32(as_if(a) * as_if(b)); }
    let x = shl_ulong(digits(a), 11u);
    let y = shl_ulong(digits(b), 11u);
    let is_all = all(multiply_ulong(x, y) == ulong());
    return nearest(a.y ^ b.y, mul_hi_ulong(x, y), power(a) + power(b) + 42, is_all);
}

fn divide_f64(a: f64, b: f64) -> f64 {
    if !(isfinite_f64(a) & isfinite_f64(b)) | is_zero(b) { return f64_of_f32(as_if(a) / as_if(b)); }
    var rest = digits(a);
    var quotient = ulong();
    for (var bit = 0; bit < 57; bit++) {
        let fits = !less_ulong(rest, digits(b));
        rest = shl_ulong(select(rest, subtract_ulong(rest, digits(b)), fits), 1u);
        quotient = shl_ulong(quotient, 1u) | ulong(u32(fits), 0u);
    }
    return nearest(a.y ^ b.y, quotient, power(a) - power(b) - 56, all(rest == ulong()));
}

fn sqrt_f64(a: f64) -> f64 {
    if !isfinite_f64(a) | is_negative(a) { return f64_of_f32(sqrt(as_if(a))); }
    var number = shl_ulong(digits(a), 10u + u32(power(a) & 1));
    var rest = ulong();
    var root = ulong();
    for (var bit = 0; bit < 57; bit++) {
        rest = shl_ulong(rest, 2u) | ulong(number.y >> 30u, 0u);
        number = shl_ulong(number, 2u);
        let trial = shl_ulong(root, 2u) | ulong(1u, 0u);
        let fits = !less_ulong(rest, trial);
        rest = select(rest, subtract_ulong(rest, trial), fits);
        root = shl_ulong(root, 1u) | ulong(u32(fits), 0u);
    }
    return nearest(0u, root, (power(a) >> 1u) - 30, all(rest == ulong()));
}
