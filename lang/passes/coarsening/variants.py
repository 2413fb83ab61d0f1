"""Chooses how a launch's passes are shared among threads, from its extents and its arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import gcd, prod
from operator import mod
from typing import NamedTuple

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import INT, LONG, Scalar
from clcuda.lang.limits import WARP
from clcuda.lang.passes.coarsening.streams import MOST_NODES, Stream, Survey
from clcuda.lang.passes.schedule.layout import Layout
from clcuda.lang.passes.schedule.pfor import choose_layout

_LONGEST_STEP = 8  # elements from one pass to the next
_PACKED_GROUPS, _PLAIN_GROUPS = 2, 4
_WIDEST_RUNS = 4  # which leaves a reduction's block two warps
_FEWEST_PACKED_THREADS = 8  # of a row: their packets fill a line of the cache
_MOST_THREADS = 1 << 30  # along an axis, so that an int numbers them
_MOST_INT_PASSES = (1 << 31) - (1 << 16)


class Placement(NamedTuple):
    """An array on the device, with strides in bytes. Only the last bits of `address` matter."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Packing(NamedTuple):
    """A stream moves `step` elements a pass. A group's offset 0 is `phase` past a multiple of
    `alignment` bytes."""

    step: int
    alignment: int
    phase: int


class Variant(NamedTuple):
    """What the program depends on. A thread runs `groups` groups of `width` neighbouring passes."""

    survey: Survey
    layout: Layout
    is_flat: bool  # whether all the loop's axes are run as one
    width: int
    groups: int
    packings: tuple[Packing, ...]  # of each stream; none if elements are moved one by one
    index_type: Scalar
    # If elements are found by offsets of 32 bits: for each stream, the first that moves like it.
    leaders: tuple[int, ...] = ()


class Choice(NamedTuple):
    """In each row, `busy` threads run groups, which start `head` passes in. `rest` run one pass."""

    variant: Variant
    threads: tuple[int, ...]
    head: int
    busy: int
    rest: int
    offsets: tuple[int, ...] = ()  # of each stream, in elements: its start, then each index's step

    @property
    def numbers(self) -> tuple[int, ...]:
        return self.head, self.busy, self.rest, *self.offsets


class Runs(NamedTuple):
    """In a reduction, a thread folds the runs of `width` neighbouring threads of the plain tree."""

    survey: Survey
    width: int
    packings: tuple[Packing, ...]


class _Path(NamedTuple):
    """The address of a stream's offset 0 in the first pass, and the bytes that each index adds."""

    start: int
    slopes: list[int]
    is_dense: bool
    origin: int  # the address of the array's first element


def choose(
    survey: Survey,
    extents: Sequence[int],
    sizes: Sequence[int],
    arrays: Mapping[ir.Var, Placement],
    packet_bytes: int,
) -> Choice | None:
    """None if a pass should have a thread to itself, or if a stream would leave its array.

    `sizes` has the values of the survey's factors that follow the indices.
    """
    extents = [*extents, *([] if survey.components is None else [survey.components])]
    if not (paths := _paths(survey, extents, sizes, arrays)):
        return None
    spans = [prod(extents[axis + 1 :]) for axis in range(survey.rank)]
    rows_touch = all(path.slopes == [path.slopes[-1] * n for n in spans] for path in paths)
    if survey.rank > 1 and survey.is_elementwise and rows_touch:
        flat = [path._replace(slopes=path.slopes[-1:]) for path in paths]
        if found := _packed(survey, [prod(extents)], flat, packet_bytes):
            return found
    if survey.components is not None:
        return None
    found = _packed(survey, extents, paths, packet_bytes)
    groups = min(_PLAIN_GROUPS, MOST_NODES // survey.nodes)
    if not found and extents[-1] >= groups * WARP:
        found = _shared(survey, extents, 1, groups, (), 0)
    return _with_offsets(found, extents, paths) if found and len(extents) > 1 else found


def _with_offsets(choice: Choice, extents: Sequence[int], paths: Sequence[_Path]) -> Choice:
    """Where they fit, offsets of 32 bits replace the products of indices and strides."""
    streams, offsets = choice.variant.survey.streams, list[int]()
    for stream, path in zip(streams, paths, strict=True):
        parts = [path.start - path.origin, *path.slopes]
        reach = sum(abs(part) * n for part, n in zip(parts, (1, *extents), strict=True))
        if not path.is_dense or gcd(*parts) % stream.size or reach // stream.size > INT.limits[1]:
            return choice
        offsets += [part // stream.size for part in parts]
    moves = [[n // x.size for n in path.slopes] for x, path in zip(streams, paths, strict=True)]
    variant = choice.variant._replace(leaders=tuple(map(moves.index, moves)))
    return choice._replace(variant=variant, offsets=tuple(offsets))


def choose_runs(
    survey: Survey,
    extents: Sequence[int],
    sizes: Sequence[int],
    arrays: Mapping[ir.Var, Placement],
    packet_bytes: int,
) -> Runs | None:
    """`choose`, for a reduction. Its tree says where each group starts, whatever the addresses."""
    if not (paths := _paths(survey, extents, sizes, arrays)):
        return None
    if extents[-1] >= WARP:
        for width, head, packings in _packings(survey, paths, packet_bytes):
            if width <= _WIDEST_RUNS and not (head and any(x.stored for x in survey.streams)):
                unmoved = [
                    each._replace(phase=path.start % each.alignment)
                    for each, path in zip(packings, paths, strict=True)
                ]
                return Runs(survey, width, tuple(unmoved))
    return Runs(survey, 1, ())


def _paths(
    survey: Survey, extents: Sequence[int], sizes: Sequence[int], arrays: Mapping[ir.Var, Placement]
) -> list[_Path]:
    """That of each stream; none, unless all stay in bounds."""
    lines = _Lines(extents, sizes)
    paths = [x for stream in survey.streams if (x := lines.path(stream, arrays[stream.array]))]
    fit = all(lines.is_within(form, *kind.limits) for form, kind in survey.ranges)
    return paths if fit and len(paths) == len(survey.streams) else []


def _packed(
    survey: Survey, extents: Sequence[int], paths: Sequence[_Path], packet_bytes: int
) -> Choice | None:
    for width, head, packings in _packings(survey, paths, packet_bytes):
        if extents[-1] >= width * _FEWEST_PACKED_THREADS:
            groups = min(_PACKED_GROUPS, MOST_NODES // (width * survey.nodes))
            groups = groups if len(extents) == 1 else 1
            return _shared(survey, extents, width, groups, packings, head)
    return None


def _packings(
    survey: Survey, paths: Sequence[_Path], packet_bytes: int
) -> Iterator[tuple[int, int, tuple[Packing, ...]]]:
    """Each width that a group may have, the passes to leave before the first, and the packings."""
    steps = []
    for stream, path in zip(survey.streams, paths, strict=True):
        step, odd = divmod(path.slopes[-1], stream.size)
        reach = stream.offsets[-1] - stream.offsets[0] + 1
        is_whole = len(stream.offsets) == reach == step or not stream.stored
        if odd or not (path.is_dense and 0 < step <= _LONGEST_STEP and is_whole):
            return
        steps.append(step)
    if survey.has_loose_stores:
        return
    # The stores matter most, since a cache cannot make up for them.
    lead, path = max(zip(survey.streams, paths, strict=True), key=lambda x: bool(x[0].stored))
    first = path.start + lead.offsets[0] * lead.size
    for width in _widths(max(each.slopes[-1] for each in paths), packet_bytes):
        alignments = [gcd(packet_bytes, width * each.slopes[-1]) for each in paths]
        rows = [gcd(*each.slopes[:-1]) for each in paths]
        if width * survey.nodes > MOST_NODES or any(map(mod, rows, alignments)):
            continue
        wanted = alignments[survey.streams.index(lead)]
        head = min(range(width), key=lambda n: (first + n * path.slopes[-1]) % wanted)
        packings = tuple(
            Packing(step, alignment, (each.start + head * each.slopes[-1]) % alignment)
            for step, alignment, each in zip(steps, alignments, paths, strict=True)
        )
        yield width, head, packings


def _widths(slope: int, packet_bytes: int) -> Iterator[int]:
    """The fewest passes that fill whole packets of the widest stream, and then fewer."""
    yield (width := packet_bytes // gcd(packet_bytes, slope))
    while (width := width // 2) > 1:
        yield width


def _shared(
    survey: Survey,
    extents: Sequence[int],
    width: int,
    groups: int,
    packings: tuple[Packing, ...],
    head: int,
) -> Choice | None:
    *outer, passes = extents
    busy = (passes - head) // (width * groups)
    layout = choose_layout([*outer, busy], None)
    if not outer:  # whole blocks, in which a thread's groups lie a constant apart
        busy -= busy % layout.width
    rest = passes - busy * width * groups
    threads = (*outer, max(busy, rest) if outer else busy + rest)
    if not busy or max(threads) > _MOST_THREADS:
        return None
    index = INT if passes <= _MOST_INT_PASSES else LONG
    variant = Variant(survey, layout, len(extents) < survey.rank, width, groups, packings, index)
    return Choice(variant, threads, head, busy, rest)


class _Lines:
    """With a launch's sizes, each polynomial is a constant plus a multiple of each index."""

    def __init__(self, extents: Sequence[int], sizes: Sequence[int]) -> None:
        self._extents = extents
        self._values = [*[1] * len(extents), *sizes]

    def _line(self, form: Affine) -> tuple[int, list[int]]:
        rank = len(self._extents)
        parts = [*[0] * rank, form.constant]
        for term, n in form.terms.items():
            parts[min(rank, *term)] += n * prod(self._values[factor] for factor in term)
        return parts[-1], parts[:-1]

    def is_within(self, form: Affine, least: int, most: int) -> bool:
        start, slopes = self._line(form)
        moves = [slope * (n - 1) for slope, n in zip(slopes, self._extents, strict=True)]
        low, high = (start + sum(end(move, 0) for move in moves) for end in (min, max))
        return least <= low and high <= most

    def path(self, stream: Stream, array: Placement) -> _Path | None:
        """None if some pass would be out of bounds."""
        start, slopes = array.address, [0] * len(self._extents)
        for axis, form in enumerate(stream.forms, 1):
            offsets = stream.offsets if axis == len(stream.forms) else [0]
            length, stride = array.shape[axis - 1], array.strides[axis - 1]
            if not self.is_within(form, -offsets[0], length - 1 - offsets[-1]):
                return None
            first, moves = self._line(form)
            start += first * stride
            slopes = [old + move * stride for old, move in zip(slopes, moves, strict=True)]
        return _Path(start, slopes, array.strides[-1] == stream.size, array.address)
