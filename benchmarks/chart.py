"""Draws the README's chart: a bar for each held-out kernel's speed over Numba's."""

from statistics import geometric_mean

_FASTER, _SLOWER = "#00798c", "#d1495b"
_TICKS = [0.25, 0.5, 1, 2, 4, 8, 16, 32]


def draw(speeds, caption, path):
    import matplotlib
    from matplotlib.figure import Figure

    names = sorted(speeds, key=speeds.get)
    values = [speeds[name] for name in names]
    chart = Figure(figsize=(8, 0.19 * len(names) + 1.2), layout="constrained")
    summary = f"{geometric_mean(values):.2g} in geometric mean, {values[0]:.2g} at worst"
    chart.suptitle(f"Speed over Numba: {summary}", weight="bold")
    chart.supxlabel(caption, size=8)
    axes = chart.add_subplot(xscale="log")
    colours = [_FASTER if value >= 1 else _SLOWER for value in values]
    labels = [name.replace("_", " ") for name in names]
    bars = axes.barh(labels, [value - 1 for value in values], left=1, color=colours)
    axes.bar_label(bars, [f"{value:.2g}" for value in values], padding=2, size=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xticks(_TICKS, [f"{tick:g}" for tick in _TICKS])
    axes.set(xlim=(min(values[0], 1) / 1.4, max(values[-1], 1) * 1.4), ylim=(-1, len(names)))
    axes.minorticks_off()
    axes.tick_params(length=0, labelsize=8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "clcuda"}):
        chart.savefig(path, metadata={"Date": None})
