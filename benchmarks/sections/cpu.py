"""Kernel time on the CPU device beside each peer, and `pfor` beside explicit grids."""

from statistics import geometric_mean

from benchmarks.race import race
from benchmarks.report import Report, Table, Target, ratio
from benchmarks.workloads import EVERYDAY, FIRST_FIVE, WORKLOADS

OURS, LOOPS = "clcuda", "clcuda, pfor"
PYTHON_PEERS = ["Numba", "Taichi", "Warp", "PoCL"]
PEERS = [*PYTHON_PEERS, "ISPC"]
_WITH_LOOPS = ["saxpy", "diffusion", "mandelbrot"]
LEVEL = 0.95  # two runs of the same code differ by about this much


def measure(options):
    report = Report()
    entrants = {OURS: ("grids", {}), LOOPS: ("loops", {})}
    entrants |= {p: (f"with_{p.lower()}", {}) for p in PEERS if p.lower() in options.peers}
    times = race(entrants, [WORKLOADS[name] for name in options.workloads], options.rounds, report)
    labels = [label for label in entrants if any(label in row for row in times.values())]
    rows = [[name, *map(row.get, labels)] for name, row in times.items()]
    report.tables.append(Table(["Milliseconds", *labels], rows))
    report.targets += targets(times)
    if absent := [peer for peer in PEERS if peer not in labels]:
        report.notes.append(f'"The fastest peer" here leaves out {", ".join(absent)}.')
    return report


def targets(times):
    def speedup(name, peers):
        row = times.get(name, {})
        return ratio(min((row[peer] for peer in peers if peer in row), default=None), row.get(OURS))

    def mean(peers):
        speedups = [speedup(name, peers) for name in FIRST_FIVE]
        return None if None in speedups else geometric_mean(speedups)

    if set(FIRST_FIVE) <= set(times):
        what = "First five, geometric mean:"
        yield Target(f"{what} speed over the fastest peer but ISPC", mean(PYTHON_PEERS), least=1.6)
        yield Target(f"{what} time over ISPC's", ratio(1, mean(["ISPC"])), most=1.25)
    for name in filter(times.get, FIRST_FIVE):
        slowdown = ratio(1, speedup(name, PYTHON_PEERS))
        yield Target(f"{name}: time over the fastest peer's but ISPC", slowdown, most=1.5)
    for name, peer, least in [
        ("mandelbrot", "Numba", 3),
        ("black-scholes", "Numba", 2),
        ("tiled-matmul", "PoCL", 10),
        ("block-sum", "PoCL", 3),
    ]:
        if name in times:
            yield Target(f"{name}: speed over {peer}", speedup(name, [peer]), least=least)
    for name in filter(times.get, EVERYDAY):
        yield Target(f"{name}: speed over the fastest peer", speedup(name, PEERS), least=LEVEL)
    for name in filter(times.get, _WITH_LOOPS):
        slowdown = ratio(times[name].get(LOOPS), times[name].get(OURS))
        yield Target(f"{name}: time of pfor over the explicit grid's", slowdown, most=1.1)
