"""Destructuring lambda lists."""

from __future__ import annotations

from collections.abc import Sequence

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros.evaluator import Environment, Evaluator
from clcuda.lang.frontend.macros.sharing import share
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, dotted, is_nil, is_symbol
from clcuda.lang.frontend.syntax.matching import name_of, parts
from clcuda.lang.frontend.syntax.printer import brief

_MARKERS = ("&optional", "&rest", "&body", "&key", "&aux", "&whole", "&environment")


def bind(ev: Evaluator, pattern: Form, value: Form, env: Environment, owner: str) -> None:
    """Binds the variables of `pattern` in `env` to the parts of `value`, for `owner`."""
    ev.charge()
    if isinstance(pattern, List) or is_nil(pattern):
        _Match(ev, pattern, value, env, owner).run()
    else:
        env.bindings[name_of(pattern).key] = value


class _Match:
    def __init__(
        self, ev: Evaluator, pattern: Form, value: Form, env: Environment, owner: str
    ) -> None:
        self.ev = ev
        self.pattern = pattern if isinstance(pattern, List) else List((), pattern.span)
        self.value = value
        self.env = env
        self.owner = owner
        if not isinstance(value, List) and not is_nil(value):
            raise self.mismatch(f"{brief(value)} is not a list")
        self.items = value.items if isinstance(value, List) else ()
        self.tail = value.tail if isinstance(value, List) else None
        self.position = 0

    def mismatch(self, problem: str) -> CompileError:
        hint = f"it takes {brief(self.pattern, 100)}"
        return CompileError(f"{problem} for {self.owner}", self.value.span, hint)

    def bind(self, pattern: Form, value: Form) -> None:
        bind(self.ev, pattern, value, self.env, self.owner)

    def rest(self) -> Form:
        self.ev.reserve(len(self.items) - self.position)
        rest = dotted(self.items[self.position :], self.tail or List(), self.value.span)
        return share(rest, self.value)

    def run(self) -> None:
        section, open_ended, keys = "", False, []
        for item in self.pattern.items:
            if isinstance(item, Symbol) and item.key in _MARKERS:
                resumed, section = section, item.key
                open_ended |= section in ("&rest", "&body", "&key")
            elif is_symbol(item, "&allow-other-keys"):
                keys.append("")
            elif section in ("&whole", "&environment"):
                whole = self.env.bindings.get("&whole", self.value)
                self.bind(item, whole if section == "&whole" else self.ev.nil)
                section = resumed
            elif section in ("&rest", "&body"):
                self.bind(item, self.rest())
            elif section == "&key":
                keys.append(self.keyword(item))
            elif section == "&aux":
                self.optional(item, None)
            else:
                self.positional(item, required=not section)
        if self.pattern.tail is not None:
            self.bind(self.pattern.tail, self.rest())
        elif not open_ended and (self.position < len(self.items) or self.tail is not None):
            raise self.mismatch("too many arguments")
        if keys and "" not in keys:
            for key in self.items[self.position :: 2]:
                if not is_symbol(key, *keys):
                    raise self.mismatch(f"unknown keyword {brief(key)}")

    def positional(self, item: Form, required: bool) -> None:
        given = self.items[self.position] if self.position < len(self.items) else None
        self.position += given is not None
        if not required:
            self.optional(item, given)
        elif given is None:
            raise self.mismatch("too few arguments")
        else:
            self.bind(item, given)

    def optional(self, item: Form, given: Form | None) -> None:
        target, *extras = _specification(item)
        value = self.ev.progn(extras[:1], self.env) if given is None else given
        self.bind(target, value)
        for flag in extras[1:]:
            self.bind(flag, self.ev.lisp(given is not None))

    def keyword(self, item: Form) -> str:
        target, *extras = _specification(item)
        if isinstance(target, List):
            label, target = parts(target, "(keyword variable)", 2, 2)
            key = brief(label, 200)
        else:
            key = ":" + name_of(target).name
        pairs = self.items[self.position :]
        self.ev.charge(len(pairs))
        if len(pairs) % 2:
            raise self.mismatch("an odd number of keyword arguments")
        given = [pairs[n + 1] for n in range(0, len(pairs), 2) if is_symbol(pairs[n], key)]
        self.optional(List((target, *extras), item.span), given[0] if given else None)
        return key


def _specification(item: Form) -> Sequence[Form]:
    return parts(item, "(variable [default [given]])", 1, 3) if isinstance(item, List) else (item,)
