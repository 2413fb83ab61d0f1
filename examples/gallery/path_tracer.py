"""A path tracer: light from the sun and the sky bounces between matt and polished meshes.

As a check, the same kernel measures how much sky a black ball hides from the floor beneath it.

A quick run: --width 32 --samples 4 --sides 8
"""

import math

import common
import numpy as np
from common_meshes import FLOOR, SUN, Points, blend, camera, joined, smooth_normals, sphere, tube

import clcuda.api as cu

BOUNCES, GAP = 6, 2e-3  # a new ray starts this far off the surface
SKY, SUNLIGHT = np.float32([0.42, 0.52, 0.7]), np.float32([1.3, 1.1, 0.8])
Image = cu.Array[cu.float3, 2]


@cu.defstruct
class Scene:
    mesh: cu.Mesh
    normals: Points
    paints: cu.Array[cu.float4, 1]  # at each vertex a colour, and the chance of a mirror's bounce


def scene_of(*parts):
    vertices, triangles, paints = joined(*parts)
    normals = cu.asblock(smooth_normals(vertices, triangles), copy=True)
    return Scene(cu.Mesh(vertices, triangles), normals, cu.asblock(paints, copy=True))


def any_direction(rng):
    z, angle = 2 * rng.random(dtype=np.float32) - 1, 2 * math.pi * rng.random(dtype=np.float32)
    radius = math.sqrt(1 - z * z)
    return cu.float3(radius * math.cos(angle), radius * math.sin(angle), z)


def radiance(scene, origin, direction, rng):
    """The light that arrives along one random path."""
    light, share = cu.float3(0), cu.float3(1)
    for _ in range(BOUNCES):
        hit = scene.mesh.ray(origin, direction)
        if not hit.found:
            return light + share * SKY
        normal, paint = (
            cu.normalize(blend(scene.mesh, hit, scene.normals)),
            blend(scene.mesh, hit, scene.paints),
        )
        origin, share = hit.point + GAP * hit.normal, share * paint[:3]
        if rng.random(dtype=np.float32) < paint.w:
            direction = direction - 2 * (direction @ normal) * normal + 0.04 * any_direction(rng)
        else:
            to_sun = cu.normalize(SUN + 0.08 * any_direction(rng))
            if normal @ to_sun > 0 and not scene.mesh.blocks(origin, to_sun):
                light += share * SUNLIGHT * (normal @ to_sun)
            direction = normal + any_direction(rng)  # which gives Lambert's cosine law
        direction = cu.normalize(direction)
    return light


@cu.defkernel
def add_sample(scene: Scene, lens: Points, seed: cu.int32, total: Image):
    for y, x in cu.prange(total.shape):
        rng = cu.Random(seed, y * total.shape[1] + x)
        right, down = x + rng.random(dtype=np.float32), y + rng.random(dtype=np.float32)
        direction = cu.normalize(lens[1] + right * lens[2] + down * lens[3])
        total[y, x] += radiance(scene, lens[0], direction, rng)


def check_the_shade_of_a_ball():
    """A ball of radius r at a height h hides (r / h)² of the sky's light. Here it hides the sun."""
    scene = scene_of((FLOOR, [1, 1, 1, 0]), (sphere(4, 0.8, [0, 0, 1]), [0, 0, 0, 0]))
    one_spot = np.float32([[1, 0, 0.05], [-1, 0, -0.05], [0, 0, 0], [0, 0, 0]])
    total = np.zeros((96, 96, 3), np.float32)
    add_sample(scene, one_spot, 0, total)
    common.check("The sky's light under a ball", (total / SKY).mean(), 1 - 0.8**2, 0.02)


def main():
    sizes = {
        "width": (480, "pixels across"),
        "samples": (48, "paths for each pixel"),
        "sides": (48, "sides of the knot's tube, which has 24 times their square in triangles"),
    }
    with common.options(__doc__, "path_tracer.webp", **sizes) as args:
        check_the_shade_of_a_ball()
        s = np.linspace(0, 2 * np.pi, 12 * args.sides, endpoint=False)
        ring = 1 + 0.45 * np.cos(3 * s)
        knot = np.stack(
            [ring * np.cos(2 * s), ring * np.sin(2 * s), 0.79 + 0.5 * np.sin(3 * s)], -1
        )
        scene = scene_of(
            (FLOOR, [0.3, 0.3, 0.32, 0]),
            (tube(knot, 0.28, args.sides), [0.9, 0.5, 0.1, 0.55]),
            (sphere(4, 0.75, [-1.9, 1.5, 0.75]), [0.92, 0.92, 0.92, 1]),
            (sphere(4, 0.42, [1.75, -1.0, 0.42]), [0.8, 0.08, 0.06, 0.1]),
            (sphere(4, 0.33, [-1.0, -1.7, 0.33]), [0.05, 0.4, 0.6, 0.1]),
        )
        lens = camera((1.0, -6.4, 4.6), (-0.1, 0, 0.5), args.width, view=0.78)
        total = cu.MemoryBlock(np.float32, (args.width * 3 // 4, args.width, 3))
        for seed in common.progress(args.samples, "sample"):
            add_sample(scene, lens, seed, total)
        common.save(args.picture, (total.numpy() / args.samples) ** (1 / 2.2))


if __name__ == "__main__":
    main()
