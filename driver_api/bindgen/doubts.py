"""Conditions that only the library's own compiler could decide.

The headers are read once for each way in which those can turn out, and only what every reading
agrees on is bound.
"""

from collections.abc import Callable, Sequence

from clcuda.driver_api.bindgen.emit import Selection
from clcuda.driver_api.bindgen.errors import BindError
from clcuda.driver_api.bindgen.model import spell
from clcuda.driver_api.bindgen.preprocess import Doubt, Guesses

_MAX_READINGS = 32


def agreed(read: Callable[[Guesses], Selection]) -> Selection:
    """Return what `read` gives whichever way the doubtful conditions go."""
    first, pending = None, [Guesses(())]
    for _ in range(_MAX_READINGS):
        guesses = pending.pop(0)
        try:
            selection = read(guesses)
        except BindError as error:
            if not guesses.doubts:
                raise
            raise BindError(
                f"{error}\n{_refusal(_changed(guesses), 'that may come from')}"
            ) from None
        if first is None:
            first = selection
        else:
            _keep_shared(first, selection, _changed(guesses))
        taken = [*guesses.truths, *[False] * (len(guesses.doubts) - len(guesses.truths))]
        pending += [Guesses((*taken[:at], True)) for at in range(len(guesses.truths), len(taken))]
        if not pending:
            return first
    raise BindError(_refusal(list(guesses.doubts.values()), "too many conditions depend on"))


def _changed(guesses: Guesses) -> list[Doubt]:
    """Return the condition that sets this reading apart from an earlier one, or else all."""
    doubts = list(guesses.doubts.values())
    return [doubts[len(guesses.truths) - 1]] if guesses.truths else doubts


def _keep_shared(first: Selection, other: Selection, doubts: Sequence[Doubt]) -> None:
    if _declarations(first) != _declarations(other):
        raise BindError(_refusal(doubts, "types or functions depend on"))
    for name in sorted({*first.constants, *other.constants}):
        values = [repr(s.constants[name].value) for s in (first, other) if name in s.constants]
        if len(values) < 2 or values[0] != values[1]:
            first.constants.pop(name, None)
            first.skipped.setdefault(name, f"it depends on {doubts[0].name}, which is not known")


def _declarations(selection: Selection) -> object:
    symbols = {name: (item.exported, spell(item.type)) for name, item in selection.symbols.items()}
    return selection.ffi_source, symbols


def _refusal(doubts: Sequence[Doubt], problem: str) -> str:
    names = list(dict.fromkeys(doubt.name for doubt in doubts))
    remedy = f"give the library's value, as in defines={{{names[0]!r}: 1}}"
    if not names[0].endswith(")"):
        remedy += ", or #undef it in a header that you list first"
    return (
        f"{doubts[0].where}: {problem} {', '.join(names)}, which only a C compiler knows; {remedy}"
    )
