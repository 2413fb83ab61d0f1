"""The WebGPU device beside hand-written WGSL, on one driver and with the same blocks.

Data stays on the device while anything is timed, and each time runs from a call to its end.
"""

from statistics import geometric_mean, median

import numpy as np

import clcuda.api as cu
from benchmarks.by_hand import seconds, times
from benchmarks.places import KERNELS
from benchmarks.report import Report, Table, Target
from benchmarks.workloads import WORKLOADS, output

MOST, MOST_FOR_A_LAUNCH = 1.2, 1.3
# WGSL's own exp and log are rough, and are what fast maths uses.
_WITH_FAST_MATHS = "black-scholes"
_LAUNCHES = 100
_HEAD = """
@compute @workgroup_size({block}) fn main(
    @builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) thread: vec3u,
    @builtin(workgroup_id) block: vec3u, @builtin(num_workgroups) grid: vec3u,
) {{
"""


@cu.defkernel
def _saxpy(x: cu.Array[cu.float32, 1], y: cu.Array[cu.float32, 1], out: cu.Array[cu.float32, 1]):
    for i in cu.prange(len(out)):
        out[i] = 2.5 * x[i] + y[i]


def measure(options):
    try:
        with cu.device("webgpu"):
            pass
    except ValueError as error:
        return Report(notes=[f"Skipped: {error}."])
    report, table, ratios = Report(), Table(["Milliseconds", "clcuda", "By hand", "Ratio"]), []
    with cu.device("webgpu") as device:
        by_hand = _ByHand(device)
        for name in filter(by_hand.modules.__contains__, options.workloads):
            if "f64" in by_hand.modules[name] and "float64" not in device.features:
                continue
            workload = _within_one_dispatch(WORKLOADS[name])
            for declared in ["", "(fast-math)"] if name == _WITH_FAST_MATHS else [""]:
                ours, theirs = times(workload, by_hand, options.rounds, report, declared)
                table.announce(
                    [name + ", fast maths" * bool(declared), ours, theirs, ours / theirs]
                )
            ratios.append(ours / theirs)
        launches = _launches(by_hand, options.rounds)
    report.tables += table, launches
    report.notes.append(f"The device is {device.model}, through {device.driver}.")
    mean, slowest = (
        geometric_mean(ratios) if ratios else None,
        max(row[-1] for row in launches.rows),
    )
    report.targets += [
        Target("Time over hand-written WGSL's, geometric mean", mean, most=MOST),
        Target("Time over hand-written WGSL's, at worst", max(ratios, default=None), most=MOST),
        Target("A launch's time over wgpu's own, at worst", slowest, most=MOST_FOR_A_LAUNCH),
    ]
    return report


def _within_one_dispatch(workload):
    """One dispatch has at most 65,535 blocks along an axis, so the longest workloads are halved."""
    if workload.grid[0] <= 65535:
        return workload

    def make(random):
        arguments, answer = workload.make(random)
        length = len(arguments[0]) // 2
        if workload.name == "histogram":
            keys = arguments[0][:length]
            return [keys, arguments[1], length], np.bincount(keys)
        halves = [x // 2 if isinstance(x, int) else x[: len(x) // 2] for x in arguments]
        return halves, answer[: len(answer) // 2]

    return workload._replace(make=make, grid=(workload.grid[0] // 2,))


def _launches(by_hand, rounds):
    """saxpy on 256 elements, with its checks. wgpu keeps its pipeline and its bind group."""
    table = Table(["Microseconds a launch", "clcuda", "wgpu", "Ratio"])
    workload = WORKLOADS["saxpy"]._replace(grid=(1,))
    arrays = [np.ones(256, np.float32) for _ in range(3)]
    blocks, theirs = (
        [cu.asblock(x, copy=True) for x in arrays],
        by_hand.queuer(workload, [*arrays, 256])[0],
    )
    kernel = cu.load(workload.file).saxpy

    def many(launch):
        def run():
            for _ in range(_LAUNCHES):
                launch()
            by_hand.wait()

        return run

    for name, ours in {
        "an explicit grid": lambda: kernel(*blocks, 256, grid_dim=1, block_dim=256),
        "a parallel loop": lambda: _saxpy(*blocks),
    }.items():
        turns = [[seconds(many(x)) for x in (ours, theirs)] for _ in range(2 * rounds + 1)]
        found = [1e6 * median(column) / _LAUNCHES for column in zip(*turns[1:], strict=True)]
        table.announce([name, *found, found[0] / found[1]])
    return table


class _ByHand:
    def __init__(self, device):
        self._gpu, self.wait = device.default_stream.gpu, device.synchronize
        paragraphs = (KERNELS / "peer.wgsl").read_text().split("\n\n")[1:]
        self.modules = {text.split()[1]: text for text in paragraphs}

    def _pipeline(self, workload):
        first, body = self.modules[workload.name].split("\n", 1)
        variables = [
            f"<storage, {'read_write' if '*' in name else 'read'}> {name.strip('*')}: array<{kind}>"
            for name, kind in (word.split(":") for word in first.split()[2:])
        ]
        variables += ["<uniform> size: vec4u"] * ("size" in body)
        lines = [f"@group(0) @binding({n}) var{text};" for n, text in enumerate(variables)]
        head = _HEAD.format(block=", ".join(map(str, workload.block)))
        module = self._gpu.create_shader_module(code="\n".join(lines) + head + body)
        compute = {"module": module, "entry_point": "main"}
        return self._gpu.create_compute_pipeline(layout="auto", compute=compute)

    def queuer(self, workload, arguments):
        """A function that queues the kernel, and the buffer of its output."""
        gpu, pipeline = self._gpu, self._pipeline(workload)
        make = gpu.create_buffer_with_data
        arrays = [
            make(data=x, usage="STORAGE|COPY_SRC") for x in arguments if not isinstance(x, int)
        ]
        sizes = [x for x in arguments if isinstance(x, int)]
        uniform = [make(data=np.resize(np.uint32(sizes), 4), usage="UNIFORM")] if sizes else []
        entries = [
            {"binding": n, "resource": {"buffer": x}} for n, x in enumerate(arrays + uniform)
        ]
        group = gpu.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)

        def queue():
            encoder = gpu.create_command_encoder()
            commands = encoder.begin_compute_pass()
            commands.set_pipeline(pipeline)
            commands.set_bind_group(0, group)
            commands.dispatch_workgroups(*workload.grid)
            commands.end()
            gpu.queue.submit([encoder.finish()])

        return queue, arrays[-1]

    def prepare(self, workload, arguments):
        """A function that launches and waits, and one that fetches the output."""
        queue, result = self.queuer(workload, arguments)

        def launch():
            queue()
            self.wait()

        def fetch():
            return np.frombuffer(
                self._gpu.queue.read_buffer(result), output(arguments).dtype
            ).copy()

        return launch, fetch
