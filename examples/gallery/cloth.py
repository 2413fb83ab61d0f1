"""A cloth of masses and springs falls on a mesh, and drapes over it.

Each mass asks `mesh.closest` whether it touches the ring. To draw a frame, a second mesh with the
whole scene is refitted. Once the cloth is at rest, the ring must carry exactly its weight.

A quick run: --size 12 --frames 5 --width 40
"""

import math

import common
import numpy as np
from common_meshes import FLOOR, joined, photograph, sheet, tube

import clcuda.api as cu

Grid = cu.Array[cu.float3, 2]
GRAVITY, DRAG, FRICTION, THICKNESS, SIDE, SECONDS = 9.8, 2.0, 0.6, 0.04, 2.4, 3.0


@cu.defkernel
def pull(x: Grid, v: Grid, stiffness: cu.float32, dt: cu.float32):
    """Springs along the weave resist stretching. Weak ones across it resist shear and folds."""
    n = len(x)
    for i, j in cu.prange(x.shape):
        force = cu.float3(0, 0, -GRAVITY) - DRAG * v[i, j]
        for a, b in np.ndindex(5, 5):
            di, dj = a - 2, b - 2
            steps = abs(di) + abs(dj)
            if 1 <= steps <= 2 and 0 <= i + di < n and 0 <= j + dj < n:
                offset = x[i + di, j + dj] - x[i, j]
                rest = SIDE * math.sqrt(cu.float32(di * di + dj * dj)) / (n - 1)
                stretch = 1 - rest / np.linalg.norm(offset)
                force += (stiffness if steps == 1 else stiffness / 60) * stretch * offset
        v[i, j] += dt * force


@cu.defkernel
def move(ring: cu.Mesh, x: Grid, v: Grid, dt: cu.float32, support: cu.Array[cu.float32, 2]):
    """Adds to `support` the upward impulse that the ring gives each mass."""
    for i, j in cu.prange(x.shape):
        near = ring.closest(x[i, j], within=THICKNESS)
        if near.found:
            outwards = cu.normalize(x[i, j] - near.point)
            outwards = outwards if outwards @ near.normal > 0 else near.normal
            impact = max(-(v[i, j] @ outwards), 0)
            sliding = v[i, j] - (v[i, j] @ outwards) * outwards
            grip = min(FRICTION * impact, np.linalg.norm(sliding))
            impulse = impact * outwards - grip * cu.normalize(sliding)
            v[i, j] += impulse
            support[i, j] += impulse.z
        x[i, j] += dt * v[i, j]


def main():
    sizes = {
        "size": (49, "masses along each side"),
        "frames": (30, "frames of the animation"),
        "width": (400, "pixels across"),
    }
    with common.options(__doc__, "cloth.webp", **sizes) as args:
        n, angles = args.size, np.linspace(0, 2 * np.pi, 64, endpoint=False)
        circle = np.stack([0.5 * np.cos(angles), 0.5 * np.sin(angles), 1.2 + 0 * angles], -1)
        ring = tube(circle, 0.16, 24)
        obstacle = cu.Mesh(np.float32(ring[0]), ring[1])
        across = np.linspace(-SIDE / 2, SIDE / 2, n)
        start = np.stack(np.meshgrid(across + 0.03, across, 1.7), -1)[:, :, 0]
        stripes = (np.arange(n) * 12 // n % 2)[:, None]
        dye = (stripes[:, None] + stripes).reshape(-1)
        colours = np.array([[0.9, 0.86, 0.8], [0.8, 0.2, 0.16], [0.5, 0.02, 0.03]])[dye]
        vertices, triangles, colours = joined(
            (sheet(start), colours), (ring, [0.05, 0.25, 0.5]), (FLOOR, [0.8, 0.82, 0.85])
        )
        scene = cu.Mesh(vertices, triangles)

        x, v = cu.asblock(np.float32(start), copy=True), cu.MemoryBlock(np.float32, (n, n, 3))
        stiffness = 70.0 * n * n  # for a unit mass, so that the cloth sags alike at any size
        steps = math.ceil(SECONDS / args.frames * math.sqrt(3 * stiffness))
        dt, frames, forces = SECONDS / args.frames / steps, [], []
        for _ in common.progress(args.frames, "frame"):
            vertices[: n * n] = x.numpy(copy=True).reshape(-1, 3)
            scene.update(vertices)
            frames.append(photograph(scene, colours, (2.6, -2.9, 2.9), (0.1, 0.1, 0.9), args.width))
            support = cu.MemoryBlock(np.float32, (n, n))
            for _ in range(steps):
                pull(x, v, stiffness, dt)
                move(obstacle, x, v, dt, support)
            forces.append(support.numpy().mean() / (steps * dt))

        resting = np.mean(forces[len(forces) * 3 // 5 :])
        common.check("The ring's force over the cloth's weight", resting / GRAVITY, 1, 0.03)
        common.save(args.picture, *frames, fps=args.frames / SECONDS, quality=50)


if __name__ == "__main__":
    main()
