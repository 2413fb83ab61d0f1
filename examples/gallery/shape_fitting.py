"""Gradient descent turns a ball into the shape that a cloud of points was taken from.

The loss is the mean square of the points' distances from the mesh, and `cu.value_and_grad` gives
its derivative with respect to each vertex. The fitted mesh must hold the true shape's volume.

A quick run: --splits 3 --points 600 --steps 40 --width 40
"""

import common
import numpy as np
from common_meshes import FLOOR, Points, joined, photograph, sphere, unit

import clcuda.api as cu

CENTRE, FRAMES = np.array([0, 0, 0.8]), 20


@cu.defkernel
def mean_square_distance(mesh: cu.Mesh, points: Points):
    return sum(mesh.closest(points[i]).distance ** 2 for i in cu.prange(len(points))) / len(points)


def true_radius(directions):
    """A star with five arms."""
    x, y, z = directions.T
    return 0.55 + (1 - z * z) ** 2 * (0.45 + 0.28 * np.cos(5 * np.arctan2(y, x)))


def spread_directions(count):
    """Evenly over the sphere, along a spiral that turns by the golden angle."""
    z, angles = np.linspace(-1, 1, count + 2)[1:-1], np.pi * (3 - 5**0.5) * np.arange(count)
    return unit(np.stack([np.cos(angles), np.sin(angles), z / np.sqrt(1 - z * z)], -1))


def volume(vertices, triangles):
    return np.linalg.det(vertices[triangles]).sum() / 6


def smoother(triangles, strength):
    """The matrix that spreads a gradient over nearby vertices, so that steps do not crumple."""
    links = np.zeros((triangles.max() + 1,) * 2, np.float32)
    links[triangles, np.roll(triangles, 1, axis=1)] = strength
    return np.linalg.inv(np.diag(1 + links.sum(axis=1)) - links)


def main():
    sizes = {
        "splits": (4, "how many times the ball's triangles are cut into four"),
        "points": (3000, "points in the cloud"),
        "steps": (60, "steps of descent"),
        "width": (400, "pixels across"),
    }
    with common.options(__doc__, "shape_fitting.webp", **sizes) as args:
        directions = spread_directions(args.points)
        points = np.float32(CENTRE + true_radius(directions)[:, None] * directions)
        vertices, triangles = sphere(args.splits, 0.45, CENTRE)
        vertices = np.float32(vertices)
        mesh, smooth = cu.Mesh(vertices, triangles), smoother(triangles, len(vertices) / 200)

        def loss(vertices):
            mesh.update(vertices)  # inside the function, so that the derivative follows the copy
            return mean_square_distance(mesh, points)

        dots = [(sphere(0, 0.016, point), [0.02, 0.08, 0.25]) for point in points[::7]]
        *everything, colours = joined(
            ((vertices, triangles), [0.95, 0.35, 0.08]), *dots, (FLOOR, [0.8, 0.82, 0.85])
        )
        scene, frames, velocity = cu.Mesh(*everything), [], 0
        drawn = np.unique(np.int32(np.linspace(0, 1, FRAMES) ** 2 * (args.steps - 1)))
        for step in common.progress(args.steps):
            value, gradient = cu.value_and_grad(loss)(vertices)
            if step in drawn:
                everything[0][: len(vertices)] = vertices
                scene.update(everything[0])
                frames.append(photograph(scene, colours, (0.9, -3.4, 4.2), (0, 0, 0.6), args.width))
            velocity = 0.5 * velocity - 0.1 * len(vertices) * (smooth @ gradient)
            vertices += velocity

        print(f"The points lie {value**0.5:.2g} from the mesh, as a root mean square.")
        wanted = 4 / 3 * np.pi * np.mean(true_radius(spread_directions(100_000)) ** 3)
        common.check("The fitted volume", volume(vertices, triangles), wanted, 0.04 * wanted)
        common.save(args.picture, *frames, *frames[-1:] * 8, fps=10, quality=50)


if __name__ == "__main__":
    main()
