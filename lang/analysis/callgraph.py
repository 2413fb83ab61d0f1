"""Which functions call which, and the two walks of a graph that such questions come down to."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import entry_key, ref
from clcuda.lang.ir.types import VOID
from clcuda.lang.ir.walk import replace, walk

T = TypeVar("T", bound=Hashable)


def callees(function: ir.Function) -> list[str]:
    """The keys of the functions that `function` itself calls, or combines a reduction with."""
    nodes = [node for node in walk(function) if isinstance(node, ir.Call | ir.Preduce)]
    return list(dict.fromkeys(n.function if isinstance(n, ir.Call) else n.combine for n in nodes))


def reachable(program: ir.Program, function: ir.Function) -> set[str]:
    """The keys of all that `function` calls, directly or not: its own too, if it is recursive."""
    return closure(callees(function), lambda key: callees(program.functions[key]))


def reaching(program: ir.Program, keys: set[str]) -> set[str]:
    """`keys`, and those of all the functions that call any of them, directly or not."""
    calls = {key: callees(function) for key, function in program.functions.items()}
    return closure(keys, lambda called: [key for key in calls if called in calls[key]])


def recursive(program: ir.Program) -> set[str]:
    """The keys of the functions that may call themselves, directly or not."""
    calls = {key: callees(function) for key, function in program.functions.items()}
    return {key for key in calls if key in closure(calls[key], calls.__getitem__)}


def with_uncalled_entry(program: ir.Program) -> ir.Program:
    """`program`, with a wrapper for its entry if that is recursive."""
    entry, key = program.entry, entry_key(program)
    if not any(key in callees(function) for function in program.functions.values()):
        return program
    params = tuple(replace(param) for param in entry.params)
    call = ir.Call(VOID, key, tuple(map(ref, params)))
    kernel = replace(entry, params=params, body=(ir.Eval(call),))
    return ir.Program(kernel, {**program.functions, f"{key} (kernel)": kernel}, program.globals)


def closure(starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> set[T]:
    """`starts` and all that they lead to."""
    found: set[T] = set()
    pending = list(starts)
    while pending:
        if (item := pending.pop()) not in found:
            found.add(item)
            pending += successors(item)
    return found


def spread(starts: Iterable[T], links: Sequence[tuple[set[T], set[T]]]) -> set[T]:
    """A `closure` in which each link leads from any of some items to all of some others."""
    found = set(starts)
    while more := {x for some, others in links if some & found for x in others} - found:
        found |= more
    return found


def postorder(root: T, successors: Callable[[T], Iterable[T]]) -> tuple[list[T], set[T]]:
    """All that `root` leads to, each after its successors; and enough to break every cycle."""
    finished: dict[T, None] = {}
    cycle_heads: set[T] = set()
    path = {root: iter(successors(root))}
    while path:
        item = next(reversed(path))
        for successor in path[item]:
            if successor in path:
                cycle_heads.add(successor)
            elif successor not in finished:
                path[successor] = iter(successors(successor))
                break
        else:
            finished[item] = None
            del path[item]
    return list(finished), cycle_heads
