"""Notices where Common Lisp would have changed a list in place under another name.

Our lists never change: an assignment gives its variable a new one. A macro that then uses the old
list, or one that shares its tail, would get another answer than in Lisp, so it is refused.
"""

from __future__ import annotations

from clcuda.lang.frontend.syntax.forms import Form, List

# The functions whose result shares its tail with an argument, and which argument that is.
SHARED_ARGUMENT = {
    **dict.fromkeys(("cdr", "cddr", "cdddr", "cddddr", "rest", "last"), 0),
    **dict.fromkeys(("nthcdr", "member", "member-if", "member-if-not", "adjoin"), 1),
    **dict.fromkeys(("cons", "acons", "list*", "append", "nconc"), -1),
}
# The functions that look into the lists within their arguments.
TREE_WALKERS = ("copy-tree", "flatten", "subst", "equal", "equalp", "tree-equal", "format")


def share(made: Form, source: Form) -> Form:
    """Notes that `made` would end in the same cells as `source`, and gives `made`."""
    if isinstance(made, List) and isinstance(source, List) and made.items and source.items:
        made.family = _family(source)
    return made


def _family(items: List) -> object:
    if not hasattr(items, "family"):
        items.family = object()
    return items.family


class Changes:
    """The lists that one macro call has assigned a part of."""

    def __init__(self) -> None:
        self.families: dict[object, set[tuple[int, int]]] = {}  # lost values, by place and id
        self._kept: list[Form] = []  # so that those ids stay theirs

    def note(self, old: List, position: int, new: Form | None = None) -> None:
        """The cell of `old` at `position` now holds `new`; with none, it leads to other cells."""
        lost, place = self.families.setdefault(_family(old), set()), len(old) - position
        self._kept.append(old[position])
        lost.add((place, id(old[position])))
        lost.discard((place, id(new)))

    def is_stale(self, form: List) -> bool:
        lost = self.families.get(getattr(form, "family", None))
        return bool(lost and not lost.isdisjoint(enumerate(map(id, reversed(form.items)), 1)))
