"""Two streams shear past each other and roll up into vortices, by the lattice Boltzmann method.

Each cell holds nine populations, which move to its neighbours and relax towards equilibrium.
Nothing here solves the Navier-Stokes equations, yet the flow must lose energy just as they say:
at the viscosity times the mean square of the vorticity.

A quick run: --size 48 --reynolds 400 --turns 0.4 --frames 16
"""

import common
import numpy as np
from matplotlib.colors import LinearSegmentedColormap

import clcuda.api as cu

Planes = cu.Array[cu.float32, 3]
SPEED = 0.06  # of the streams, in cells a step; sound travels at 0.58
COLOURS = ["#e8fbff", "#38b6f0", "#173f8a", "#070812", "#8a1c3c", "#f5802a", "#fff6d0"]


def equilibrium(dx, dy, density, u, v):
    """The population that moves by (dx, dy). Kernels call this, and so does NumPy code."""
    along = 3 * (dx * u + dy * v)
    weight = (4 - 3 * dx * dx) * (4 - 3 * dy * dy) * density / 36
    return weight * (1 + along + 0.5 * along * along - 1.5 * (u * u + v * v))


@cu.defkernel
def step(old: Planes, new: Planes, rate: cu.float32):
    """The grid's edges wrap round."""
    n = old.shape[1]
    for y, x in cu.prange((n, n)):
        arrived = np.empty(9, np.float32)
        density, u, v = cu.float32(0), cu.float32(0), cu.float32(0)
        for k in range(9):
            dx, dy = k % 3 - 1, k // 3 - 1
            arrived[k] = old[k, (y - dy) % n, (x - dx) % n]
            density += arrived[k]
            u += dx * arrived[k]
            v += dy * arrived[k]
        for k in range(9):
            calm = equilibrium(k % 3 - 1, k // 3 - 1, density, u / density, v / density)
            new[k, y, x] = arrived[k] + rate * (calm - arrived[k])


def shear_layers(n):
    """A band that moves right through fluid that moves left, with a slight ripple."""
    y, x = np.mgrid[:n, :n] / n
    u = SPEED * np.tanh(min(50, n / 4) * (0.25 - abs(y - 0.5)))
    v = SPEED * (0.04 * np.sin(4 * np.pi * x) + 0.015 * np.sin(2 * np.pi * x + 1))
    return np.float32([equilibrium(k % 3 - 1, k // 3 - 1, 1, u, v) for k in range(9)])


def measure(populations):
    """The mean energy, of motion and of sound, and the vorticity of each cell."""
    f = populations.numpy(copy=True).astype(float)
    density = f.sum(0)
    u, v = (f[2::3] - f[::3]).sum(0) / density, (f[6:] - f[:3]).sum(0) / density
    slope = 2j * np.pi * np.fft.fftfreq(len(u))
    vorticity = np.fft.ifft2(slope * np.fft.fft2(v) - slope[:, None] * np.fft.fft2(u)).real
    return np.mean(density * (u * u + v * v) / 2 + (density - density.mean()) ** 2 / 6), vorticity


def main():
    sizes = {
        "size": (288, "cells along each side"),
        "reynolds": (10000, "the Reynolds number; a higher one needs more cells"),
        "turns": (1.6, "how often the streams cross the grid"),
        "frames": (32, "frames of the animation"),
    }
    with common.options(__doc__, "lattice_boltzmann.webp", **sizes) as args:
        n = args.size
        viscosity = SPEED * n / args.reynolds
        steps = max(1, round(args.turns * n / SPEED / args.frames))
        old, new = (cu.asblock(shear_layers(n), copy=True) for _ in range(2))
        history = [measure(old)]
        for _ in common.progress(max(2, args.frames), "frame"):
            for _ in range(steps):
                step(old, new, 1 / (3 * viscosity + 0.5))
                old, new = new, old
            history.append(measure(old))

        energy, vorticity = map(np.array, zip(*history, strict=True))
        # The first frame is left out, since a start from equilibrium costs some energy of its own.
        friction = viscosity * np.trapezoid((vorticity[1:] ** 2).mean((1, 2)), dx=steps) / energy[1]
        lost = 1 - energy[-1] / energy[1]
        common.check("The share of energy lost", lost, friction, friction / 40)
        paint = LinearSegmentedColormap.from_list("spin", COLOURS, 1024)
        frames = paint(0.5 + 0.6 * vorticity / abs(vorticity).max())[..., :3]
        common.save(args.picture, *frames, fps=12, quality=45)


if __name__ == "__main__":
    main()
