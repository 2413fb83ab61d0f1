"""Decides which columns of a table hold the sources, the targets and the weights."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Sequence

from clcuda.cudax.graph.guesses import Sample, refuse_matrix, refuse_times

Column = str | int | bool | None

_NOUN = "(?:node|vertex|user)?(?:id|name)?"
_SOURCE = re.compile(f"{_NOUN}(?:source|src|from|origin|start){_NOUN}")
_TARGET = re.compile(f"{_NOUN}(?:target|tgt|dst|dest|destination|to|end){_NOUN}")
_WEIGHT = re.compile("(?:edge)?(?:weights?|wt|wgt|w)")
_MEASURE = re.compile("value|cost|distance|dist|length|capacity|strength")
_NUMBERED_END = re.compile("(?:node|vertex|id|user)(?:id)?([12ab])")
_NO_MEASURE = re.compile(
    r"|(?:edge|row)?(?:id|index|key|type|label)|unnamed\d+|indexlevel\d+|.*(?:timestamp|date)"
    "|unixts|ts|year"
)
_ID_SUFFIX = re.compile(r"(?:[\W_]id|[\W_a-z]I[dD])$")
_PAIRS = [("u", "v"), ("head", "tail"), ("parent", "child"), ("row", "col"), ("i", "j")]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _matching(pattern: re.Pattern[str], names: Sequence[str]) -> list[int]:
    return [at for at, name in enumerate(names) if pattern.fullmatch(_plain(name))]


def names_both_ends(cells: Sequence[str]) -> bool:
    """Whether a row holds the usual names of a source and a target column."""
    if _matching(_SOURCE, cells) and _matching(_TARGET, cells):
        return True
    return len(_matching(_NUMBERED_END, cells)) == 2 or tuple(map(_plain, cells[:2])) in _PAIRS


def type_column(names: Sequence[str], ends: Container[int | None]) -> int | None:
    """The column in which Gephi would give each edge's direction."""
    found = (at for at, name in enumerate(names) if name.casefold() == "type" and at not in ends)
    return next(found, None)


def stated_direction(types: Iterable[object]) -> bool | None:
    """Whether that column's values say directed. None if they say neither."""
    kinds = {str(kind).casefold() for kind in types} & {"directed", "undirected"}
    if len(kinds) > 1:
        raise ValueError(
            "the type column has both directed and undirected edges; "
            "read them all as one kind with directed=True or directed=False"
        )
    return kinds.pop() == "directed" if kinds else None


def choose_columns(
    names: Sequence[str] | None,
    width: int,
    is_numeric: Callable[[int], bool],
    sample: Sample,
    source: Column = None,
    target: Column = None,
    weight: Column = None,
    index: Sequence[int] = (),
    is_edge_list: bool = False,
) -> tuple[int, int, int | None]:
    """The positions of the three columns: as chosen, else by their names, else by their order.

    `index` has the columns that were a pandas index, which stand in no order with the others.
    Unless `is_edge_list`, or the ends are chosen or named, a table like a matrix is refused.
    """
    if width < 2:
        raise ValueError(f"an edge needs two columns, but there is {width or 'none'}")
    chosen = {
        role: _position(role, choice, names, width)
        for role, choice in (("source", source), ("target", target), ("weight", weight))
        if choice is not None and not isinstance(choice, bool)
    }
    if len(set(chosen.values())) < len(chosen):
        raise ValueError("source, target and weight must be different columns")

    spare = _matching(_NO_MEASURE, names or [])
    if not (is_edge_list or chosen.keys() - {"weight"} or names_both_ends(names or [])):
        labels = {*index, *spare[:1]} & {0, *index}
        refuse_matrix(sample, [at for at in range(width) if at not in labels] or [0])

    def free(columns: Sequence[int]) -> list[int]:
        return [at for at in columns if at not in chosen.values()]

    for role, pattern in (("source", _SOURCE), ("target", _TARGET), ("weight", _WEIGHT)):
        if role not in chosen and names and (found := free(_matching(pattern, names))):
            if len(found) > 1 and (role != "weight" or weight is not False):
                listing = " or ".join(repr(names[at]) for at in found)
                raise ValueError(f"the {role} could be {listing}; choose with {role}=")
            chosen[role] = found[0]
    for role in ("source", "target"):
        if role not in chosen:
            candidates = free(_matching(_NUMBERED_END, names or []))
            doubtful = [at for at in free(index) if at not in spare]
            if names and doubtful and not candidates:
                raise ValueError(
                    f"the {role} could be the index {names[doubtful[0]]!r} or a column; "
                    "choose with source= and target="
                )
            candidates += free([at for at in range(width) if at not in spare or width == 2])
            if not (candidates := candidates or free(range(width))):
                raise ValueError(f"no column is left for the {role}; choose with {role}=")
            chosen[role] = candidates[0]
    if weight is False:
        return chosen["source"], chosen["target"], None
    if "weight" not in chosen:
        rest = free([at for at in range(width) if at not in spare and at not in index])
        measures = free(_matching(_MEASURE, names or []))
        if names:
            rest = measures or [
                at for at in rest if is_numeric(at) and not _ID_SUFFIX.search(names[at])
            ]
        if len(rest) > 1:
            listing = " or ".join(repr(names[at]) if names else f"column {at}" for at in rest[:6])
            raise ValueError(f"the weight could be {listing}; choose with weight=, or weight=False")
        if rest:
            chosen["weight"] = rest[0]
            if not measures and weight is not True:
                refuse_times(sample(rest[0]), names[rest[0]] if names else rest[0])
        elif weight is True:
            raise ValueError("weight is True, but no column holds weights")
    return chosen["source"], chosen["target"], chosen.get("weight")


def _position(role: str, choice: str | int, names: Sequence[str] | None, width: int) -> int:
    if not isinstance(choice, str):
        if not 0 <= choice < width:
            raise ValueError(f"{role} is column {choice}, but the columns are 0 to {width - 1}")
        return choice
    if names is None:
        raise ValueError(f"{role} is {choice!r}, but there is no header; give a position from 0")
    found = [at for at, name in enumerate(names) if name == choice]
    found = found or [at for at, name in enumerate(names) if name.casefold() == choice.casefold()]
    if len(found) != 1:
        count = "no" if not found else "more than one"
        raise ValueError(f"{role} is {choice!r}, but {count} column has that name: {list(names)}")
    return found[0]
