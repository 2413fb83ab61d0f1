"""The parts of the `space` section, and the way that they time tools beside one another.

Each module has `measure(options, report)`, which adds tables and targets, except that those named
`with_...` hold the kernels of a peer.
"""

from contextlib import ExitStack

from benchmarks.processes import Process, best_time, settle

_TURN, _SLOW = 0.05, 0.5  # seconds
_calls = {}  # in a tool's process


def _start(tool, arguments):
    calls, answer = tool(*arguments)
    _calls.update(calls)
    settle()
    return list(calls), answer


def _take_turn(name):
    seconds = best_time(_calls[name], _TURN)
    settle()
    return seconds


def compare(tools, arguments, options, report):
    """By each tool's label: the best milliseconds of each of its calls, and its answer.

    A tool is a function of `arguments`, which runs in a process of its own. It gives its calls by
    name, each compiled already, and an answer to check. One that is not installed is left out.
    A call that takes over half a second gets two turns at most.
    """
    processes, best, answers = {}, {}, {}
    with ExitStack() as stack:
        for label, tool in tools.items():
            process = stack.enter_context(Process())
            try:
                names, answers[label] = process.call(_start, tool, arguments)
            except ImportError as error:
                report.notes.append(f"Skipped {label}: {error}. `make bench` installs the peers.")
            else:
                processes[label], best[label] = process, dict.fromkeys(names, float("inf"))
        for number in range(options.rounds):
            for label, process in processes.items():
                for name, ms in best[label].items():
                    if number < 2 or ms < 1e3 * _SLOW:
                        best[label][name] = min(ms, 1e3 * process.call(_take_turn, name))
    return best, answers
