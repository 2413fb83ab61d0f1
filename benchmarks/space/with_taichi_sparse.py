"""A seven-point stencil on Taichi's sparse fields: two levels of pointers over blocks of 8³."""

import os

os.environ["ENABLE_TAICHI_HEADER_PRINT"] = "0"
os.environ["TI_SKIP_VERSION_CHECK"] = "ON"

import taichi as ti

ti.init(arch=ti.cpu, fast_math=True, offline_cache=False, log_level=ti.ERROR)


def stencil(side, radius):
    """A function that applies it to the blocks that a ball touches, and one that gives the sum of
    the squared results inside the ball, and the number of active cells."""
    a, b = ti.field(ti.f32), ti.field(ti.f32)
    for field in (a, b):
        ti.root.pointer(ti.ijk, side // 64).pointer(ti.ijk, 8).dense(ti.ijk, 8).place(field)
    middle = side // 2

    @ti.func
    def is_inside(cell):
        return (cell - middle).norm_sqr() < radius * radius

    @ti.kernel
    def fill():
        for cell in ti.grouped(ti.ndrange(*[(middle - radius, middle + radius)] * 3)):
            if is_inside(cell):
                a[cell] = (cell[0] + cell[1] * cell[2]) % 7

    @ti.kernel
    def apply():
        for i, j, k in a:
            across = a[i - 1, j, k] + a[i + 1, j, k] + a[i, j - 1, k] + a[i, j + 1, k]
            b[i, j, k] = across + a[i, j, k - 1] + a[i, j, k + 1] - 6 * a[i, j, k]

    @ti.kernel
    def results() -> ti.types.vector(2, ti.i64):
        total, count = ti.i64(0), ti.i64(0)
        for cell in ti.grouped(b):
            total += ti.i64(b[cell] ** 2) if is_inside(cell) else 0
            count += 1
        return ti.Vector([total, count])

    def step():
        apply()
        ti.sync()

    fill()
    return step, lambda: tuple(results())
