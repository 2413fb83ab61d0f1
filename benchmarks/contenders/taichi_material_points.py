"""The water of examples/material_points.py in Taichi, with its own fields and unrolled loops."""

import os

os.environ["ENABLE_TAICHI_HEADER_PRINT"] = "0"
os.environ["TI_SKIP_VERSION_CHECK"] = "ON"

import taichi as ti

ti.init(arch=ti.cpu, fast_math=True, offline_cache=False, log_level=ti.ERROR)


def simulation(positions, n, dt, gravity, stiffness, wall):
    """A function that takes one step, and one that gives the velocities."""
    x, v = (ti.Vector.field(3, ti.f32, len(positions)) for _ in range(2))
    C, volume = ti.Matrix.field(3, 3, ti.f32, len(positions)), ti.field(ti.f32, len(positions))
    grid = ti.Vector.field(4, ti.f32, (n, n, n))
    x.from_numpy(positions)
    volume.fill(1)

    @ti.func
    def spline(at):
        corner = ti.cast(at * n - 0.5, ti.i32)
        f = at * n - corner
        w = ti.Matrix.rows([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2])
        return corner, f, w

    @ti.kernel
    def step():
        for node in ti.grouped(grid):
            grid[node] = 0
        for p in x:
            corner, f, w = spline(x[p])
            stress = stiffness * (volume[p] - 1) * ti.Matrix.identity(ti.f32, 3)
            affine, own = C[p] - 4 * dt * n * n * stress, v[p]
            for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
                offset = ti.Vector([i, j, k])
                carried = ti.math.vec4(own + affine @ ((offset - f) / n), 1)
                grid[corner + offset] += w[i, 0] * w[j, 1] * w[k, 2] * carried
        for node in ti.grouped(grid):
            u = grid[node] / ti.max(grid[node][3], 1e-10)
            u[1] -= dt * gravity
            blocked = (node < wall) & (u.xyz < 0) | (node > n - wall) & (u.xyz > 0)
            grid[node] = ti.math.vec4(ti.select(blocked, 0, u.xyz), u[3])
        for p in x:
            corner, f, w = spline(x[p])
            velocity, gradient = ti.math.vec3(0), ti.math.mat3(0)
            for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
                offset = ti.Vector([i, j, k])
                share = w[i, 0] * w[j, 1] * w[k, 2] * grid[corner + offset].xyz
                velocity += share
                gradient += share.outer_product(4 * n * (offset - f))
            x[p] += dt * velocity
            v[p], C[p] = velocity, gradient
            volume[p] *= 1 + dt * gradient.trace()

    return step, v.to_numpy
