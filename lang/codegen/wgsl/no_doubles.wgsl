// On a device with no float64, these replace their namesakes in support.wgsl. A double is then its
// bits, which a kernel can move, or round to a float as it does a Python argument.

alias f64 = vec2u;

fn rounded_f64(a: f64) -> f64 { return a; }

fn double_as_long_f64(a: f64) -> long { return a; }

fn long_as_double_long(a: long) -> f64 { return a; }

fn f32_of_f64(a: f64) -> f32 {
    let size = a.y & 0x7fffffffu;
    let kept = ((size - 0x38000000u) << 3u) | (a.x >> 29u);
    var bits = kept + (((a.x & 0x1fffffffu) + 0xfffffffu + (kept & 1u)) >> 29u);
    bits = select(select(bits, 0u, size < 0x38100000u), 0x7f800000u, size >= 0x47f00000u);
    bits = select(bits, 0x7fc00000u, size + u32(a.x != 0u) > 0x7ff00000u);
    return bitcast<f32>(bits | (a.y & 0x80000000u));
}
