"""Two galaxies collide. Kernels move the stars in the OpenGL buffer that they are drawn from.

Every star pulls on every other, and the total energy must stay as it was. The frames are drawn
with no display, or with --window live. This needs moderngl and glfw: pip install ".[gallery]"

A quick run: --size 150 --frames 4 --width 64
"""

import sys

import common
import moderngl
import numpy as np

import clcuda.api as cu

Vectors = cu.Array[cu.float3, 1]
SOFTENING, DT, STEPS_A_FRAME = 0.12, 0.025, 10
VERTEX = """#version 330
in vec3 place; out vec3 colour; uniform float width, light;
void main() {
    gl_Position = vec4(place.xy / 3.6, 0, 1);
    bool core = gl_VertexID < 2;
    gl_PointSize = max(2, width / (core ? 10 : 70));
    vec3 tint = gl_VertexID % 2 == 0 ? vec3(0.25, 0.5, 1) : vec3(1, 0.5, 0.2);
    colour = core ? vec3(2) : light * tint;
}"""
FRAGMENT = """#version 330
in vec3 colour; out vec4 pixel;
void main() { pixel = vec4(colour * pow(max(0, 1 - length(2 * gl_PointCoord - 1)), 2), 1); }"""


@cu.defkernel
def step(x: Vectors, v: Vectors, mass: cu.Array[cu.float32, 1]):
    """One leapfrog step. Each loop ends before the next begins."""
    for i in cu.prange(len(x)):
        x[i] += DT / 2 * v[i]
    for i in cu.prange(len(x)):
        pull = cu.float3(0, 0, 0)
        for j in range(len(x)):
            offset = x[j] - x[i]
            pull += mass[j] * cu.rsqrt(offset @ offset + SOFTENING**2) ** 3 * offset
        v[i] += DT * pull
    for i in cu.prange(len(x)):
        x[i] += DT / 2 * v[i]


def two_galaxies(n):
    """Discs that circle heavy cores. Even stars are of one, and odd stars of the other."""
    random = np.random.default_rng(1)
    radius, angle = random.uniform(0.1, 1, n), np.exp(2j * np.pi * random.random(n))
    speed = radius * np.sqrt((1 + 0.05 * radius) / (radius**2 + SOFTENING**2) ** 1.5)
    height, mass = random.normal(0, 0.02, n), np.full(n, 0.1 / n)
    radius[:2], speed[:2], height[:2], mass[:2] = 0, 0, 0, 1
    side = np.where(np.arange(n) % 2, 1, -1)
    x, v = radius * angle + side * (2 - 1.2j), 1j * speed * angle - 0.4 * side
    x, v = np.stack([x.real, x.imag, height], 1), np.stack([v.real, v.imag, 0 * height], 1)
    return np.float32(x), np.float32(v), np.float32(mass)


def energy(x, v, mass):
    x, v, mass = (np.array(each, float) for each in (x, v, mass))
    total = mass @ (v * v).sum(1) / 2
    for i in range(len(x)):
        total -= mass[i] * mass[:i] @ (((x[:i] - x[i]) ** 2).sum(1) + SOFTENING**2) ** -0.5
    return total


def open_screen(width, in_window):
    """A context, what it draws on, and a function that shows that and says whether to stop."""
    if not in_window:
        headless = {"backend": "egl"} if sys.platform == "linux" else {}
        gl = moderngl.create_context(standalone=True, **headless)
        return gl, gl.simple_framebuffer((width, width)), lambda: False
    import glfw

    hints = {glfw.CONTEXT_VERSION_MAJOR: 3, glfw.CONTEXT_VERSION_MINOR: 3, glfw.RESIZABLE: False}
    hints |= {glfw.OPENGL_PROFILE: glfw.OPENGL_CORE_PROFILE, glfw.OPENGL_FORWARD_COMPAT: True}
    if not glfw.init():
        sys.exit("No window can be opened here: leave out --window")
    for hint in hints.items():
        glfw.window_hint(*hint)
    glfw.make_context_current(window := glfw.create_window(width, width, "Galaxies", None, None))

    def show():
        glfw.swap_buffers(window)
        glfw.poll_events()
        return glfw.window_should_close(window)

    gl = moderngl.create_context()
    return gl, gl.screen, show


def main():
    sizes = {"size": (8000, "stars"), "frames": (32, "frames"), "width": (360, "pixels across")}
    with common.options(__doc__, "galaxies.webp", window=(False, "draw live"), **sizes) as args:
        gl, screen, show = open_screen(args.width, args.window)
        screen.use()
        gl.enable(gl.BLEND | gl.PROGRAM_POINT_SIZE)
        gl.blend_func = gl.ONE, gl.ONE_MINUS_SRC_COLOR  # light adds up, but never past white
        program = gl.program(VERTEX, FRAGMENT)
        program["width"], program["light"] = screen.width, min(1, 4000 / args.size)
        x, v, mass = two_galaxies(args.size)
        before, frames, places = energy(x, v, mass), [], gl.buffer(x)
        v, mass = cu.asblock(v, copy=True), cu.asblock(mass, copy=True)
        stars = gl.vertex_array(program, places, "place")
        for _ in common.progress(args.frames, "frame"):
            with cu.map_gl_buffer(places, np.float32, x.shape) as moving:
                for _ in range(STEPS_A_FRAME):
                    step(moving, v, mass)
            screen.clear(0.01, 0.01, 0.03)
            stars.render(gl.POINTS)
            frames.append(np.frombuffer(screen.read(), np.uint8).reshape(*screen.size, 3)[::-1])
            if show():
                break

        after = energy(np.frombuffer(places.read(), np.float32).reshape(-1, 3), v, mass)
        gl.release()
        common.check("The total energy", after, before, 2e-4)
        common.save(args.picture, *frames, fps=12, quality=35)


if __name__ == "__main__":
    main()
