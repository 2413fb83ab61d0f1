// The workloads in WGSL. Each paragraph after this one is a module, whose arrays are bound in order
// before a uniform `size` with its integers. The benchmark puts the bindings and the head in place
// of the first line, which lists the arrays; those that are written have a star.

// saxpy x:f32 y:f32 *out:f32
    if id.x < size.x { out[id.x] = 2.5 * x[id.x] + y[id.x]; }
}

// diffusion f:f32 *out:f32
    let n = size.x;
    let j = id.y * n + id.x;
    let here = f[j];
    var near = vec4f(here);
    if id.x > 0 { near.x = f[j - 1]; }
    if id.x < n - 1 { near.y = f[j + 1]; }
    if id.y > 0 { near.z = f[j - n]; }
    if id.y < n - 1 { near.w = f[j + n]; }
    out[j] = 0.2 * (here + near.x + near.y + near.z + near.w);
}

// black-scholes spot:f32 strike:f32 years:f32 *out:f32
    if id.x >= size.x { return; }
    let s = spot[id.x];
    let k = strike[id.x];
    let t = years[id.x];
    let spread = 0.3 * sqrt(t);
    let d1 = (log(s / k) + 0.065 * t) / spread;
    out[id.x] = s * normal_cdf(d1) - k * exp(-0.02 * t) * normal_cdf(d1 - spread);
}
fn normal_cdf(d: f32) -> f32 {
    let k = 1 / (1 + 0.2316419 * abs(d));
    let series = 0.31938153 + k * (-0.35656378 + k * (1.7814779 + k * (-1.8212559 + k * 1.3302745)));
    let tail = 0.39894228 * exp(-0.5 * d * d) * k * series;
    return select(tail, 1 - tail, d > 0);
}

// mandelbrot *out:u32
    let c = vec2f(id.xy) * (3 / f32(size.x)) - vec2f(2, 1.5);
    var z = vec2f();
    var count = 0u;
    for (; count < size.y && z.x * z.x + z.y * z.y <= 4; count++) {
        z = vec2f(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
    }
    out[id.y * size.x + id.x] = count;
}

// nbody bodies:vec4f *out:vec4f
    let me = bodies[id.x].xyz;
    var pull = vec3f();
    for (var j = 0u; j < size.x; j++) {
        let other = bodies[j];
        let d = other.xyz - me;
        let r = inverseSqrt(dot(d, d) + 0.01);
        pull += d * (other.w * r * r * r);
    }
    out[id.x] = vec4f(pull, 0);
}

// tiled-matmul a:f32 b:f32 *out:f32
    let n = size.x;
    var sum = 0.0;
    for (var start = 0u; start < n; start += 16) {
        a_tile[thread.y][thread.x] = a[id.y * n + start + thread.x];
        b_tile[thread.y][thread.x] = b[(start + thread.y) * n + id.x];
        workgroupBarrier();
        for (var k = 0; k < 16; k++) { sum += a_tile[thread.y][k] * b_tile[k][thread.x]; }
        workgroupBarrier();
    }
    out[id.y * n + id.x] = sum;
}
var<workgroup> a_tile: array<array<f32, 16>, 16>;
var<workgroup> b_tile: array<array<f32, 16>, 16>;

// block-sum x:f32 *out:f32
    part[thread.x] = x[id.x];
    workgroupBarrier();
    for (var reach = 128u; reach > 0; reach >>= 1) {
        if thread.x < reach { part[thread.x] += part[thread.x + reach]; }
        workgroupBarrier();
    }
    if thread.x == 0 { out[id.x / 256] = part[0]; }
}
var<workgroup> part: array<f32, 256>;

// grid-stride x:f32 y:f32 *out:f32
    for (var i = id.x; i < size.x; i += 256 * grid.x) { out[i] = 2.5 * x[i] + y[i]; }
}

// histogram keys:i32 *counts:atomic<i32>
    if id.x < size.x { atomicAdd(&counts[keys[id.x]], 1); }
}

// csr-times-vector starts:i32 columns:i32 values:f32 x:f32 *out:f32
    if id.x >= size.x { return; }
    let end = starts[id.x + 1];
    var sum = 0.0;
    for (var j = starts[id.x]; j < end; j++) { sum += values[j] * x[columns[j]]; }
    out[id.x] = sum;
}

// transpose a:f32 *out:f32
    let n = size.x;
    let corner = 32 * block.xy;
    for (var k = 0u; k < 32; k += 8) {
        tile[thread.y + k][thread.x] = a[(corner.y + thread.y + k) * n + corner.x + thread.x];
    }
    workgroupBarrier();
    for (var k = 0u; k < 32; k += 8) {
        out[(corner.x + thread.y + k) * n + corner.y + thread.x] = tile[thread.x][thread.y + k];
    }
}
var<workgroup> tile: array<array<f32, 33>, 32>;

// double-stencil f:f64 *out:f64
    let n = size.x;
    if all(id > vec3u()) && all(id < vec3u(n - 1)) {
        let j = (id.z * n + id.y) * n + id.x;
        out[j] = 0.4 * f[j] + 0.1 * (f[j - 1] + f[j + 1] + f[j - n] + f[j + n] + f[j - n * n] + f[j + n * n]);
    }
}

// odd-sizes a:f32 b:f32 *out:f32
    if id.x < size.y && id.y < size.x {
        let j = id.y * size.y + id.x;
        out[j] = sqrt(a[j] * a[j] + b[j] * b[j]);
    }
}
