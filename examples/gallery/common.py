"""What the gallery's programs share: options, progress, and writing pictures.

They need Matplotlib and Pillow: in a clone, pip install ".[gallery]"
"""

import argparse
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image
from tqdm import trange

import clcuda.api as cu


@contextmanager
def options(doc, picture, **sizes):
    """Gives the command line's options, and makes the chosen device current.

    `picture` is the default file. Each keyword is an option, such as `steps=(100, "time steps")`.
    """
    parser = argparse.ArgumentParser(
        description=doc.splitlines()[0], formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--device", help="cpu, cuda, opencl, check ...; by default the current one")
    parser.add_argument("--picture", type=Path, default=picture, help="the file to write")
    for name, (default, meaning) in sizes.items():
        flag = "--" + name.replace("_", "-")
        kind = {"action": "store_true"} if default is False else {"type": _positive(type(default))}
        parser.add_argument(flag, default=default, help=meaning, **kind)
    args = parser.parse_args()
    if args.picture.suffix.lower() not in Image.registered_extensions():
        parser.error(f"{args.picture} needs the suffix of a picture, such as .png or .webp")
    if not args.picture.parent.is_dir():
        parser.error(f"there is no folder {args.picture.parent}")
    with cu.device(args.device or cu.current_device().name):
        yield args


def _positive(kind):
    def positive(text):
        if not kind(text) > 0:
            raise ValueError(text)
        return kind(text)

    return positive


def progress(count, unit="step"):
    """A `range` that shows a progress bar."""
    return trange(count, desc=cu.current_device().name, unit=unit)


def check(what, value, expected, tolerance):
    """Prints a quantity, and ends the program if it is further than `tolerance` from `expected`."""
    line = f"{what}: {value:.5g}, expected {expected:.5g} within {tolerance:.2g}"
    if not abs(value - expected) <= tolerance:
        sys.exit(f"Failed. {line}")
    print(f"Checked on {cu.current_device().name}. {line}")


def pixels(figure):
    """What a Matplotlib figure shows now, as a frame for `save`."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]


def save(path, *frames, fps=20, quality=80):
    """Writes a picture, or an animation if there are several frames and the format has them.

    A frame has the shape (height, width, 3), top row first, with bytes or with floats from 0 to 1.
    """
    arrays = map(np.asarray, frames)
    arrays = (x if x.dtype == np.uint8 else np.uint8(255 * x.clip(0, 1) + 0.5) for x in arrays)
    first, *rest = images = list(map(Image.fromarray, arrays))
    if rest and path.suffix.lower() in (".webp", ".gif", ".png"):
        timing = {"duration": round(1000 / fps), "loop": 0}
        first.save(path, save_all=True, append_images=rest, quality=quality, method=6, **timing)
    else:
        images[-1].save(path, quality=quality, optimize=True)
    print(f"Wrote {path}")
