"""IR as text for people: the verifier's messages, and a look at what a pass has made."""

from __future__ import annotations

from collections import Counter
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Label
from clcuda.lang.limits import deep_recursion

# Each node's text, from its fields. Any other node is shown as its class and all its fields.
_LAYOUTS: dict[type, str] = {
    ir.Const: "{value}:{type}",
    ir.Table: "(table {type} {values})",
    ir.Ref: "{var}",
    ir.Coordinate: "{register}.{axis}",
    ir.Op: "({name} {args})",
    ir.Cast: "({type} {value})",
    ir.Select: "(select {test} {then} {otherwise})",
    ir.Make: "({type} {fields})",
    ir.Field: "{value}.{name}",
    ir.Index: "{base}[{indices}]",
    ir.Address: "&{place}",
    ir.Call: "(call {function} {args})",
    ir.Let: "let {var} {value}",
    ir.Assign: "set {place} {value}",
    ir.Eval: "{value}",
    ir.If: "if {test}{then}\nelse{otherwise}",
    ir.Loop: "while {test}{body}\nstep{step}",
    ir.Break: "break",
    ir.Continue: "continue",
    ir.Return: "return {value}",
    ir.Print: "print {format!r} {args}",
    ir.Assert: "assert {test} {message!r} {details}",
    ir.Pfor: "pfor {indices} below {extents}{body}",
    ir.Preduce: "preduce {var} by {combine} from {initial}, {indices} below {extents}{body}"
    "\n  yield {value}",
    ir.Function: "function {name}({params}) -> {result}{body}",
    ir.Global: "{var} {initial}",
}


def show(node: ir.Node) -> str:
    """A node of any kind, with one statement a line. It need not keep the IR's rules."""
    printer = _Printer()
    nodes = [*node.globals, *node.functions.values()] if isinstance(node, ir.Program) else [node]
    with deep_recursion():
        return "\n".join([printer.text(each) for each in nodes])


class _Printer:
    def __init__(self) -> None:
        self._names: dict[object, str] = {}
        self._uses: Counter[str] = Counter()

    def text(self, item: Any) -> str:
        if isinstance(item, ir.Var):
            space = "" if item.space == "local" else f"{item.space} "
            is_new, name = item not in self._names, self._name(item, item.name)
            return f"{space}{name}:{item.type}" if is_new else name
        if isinstance(item, tuple | list):
            return " ".join([self.text(each) for each in item])
        if isinstance(item, Label):
            return self._name(item, "label")
        if not isinstance(item, ir.Node):
            return "" if item is None else str(item)
        kind, annotations = type(item), type(item).__annotations__
        parts = {
            name: self._body(value) if annotations[name] == "Body" else self.text(value)
            for name, value in vars(item).items()
            if name != "span"
        }
        if kind not in _LAYOUTS:
            return f"({kind.__name__} {' '.join(parts.values())})"
        text = _LAYOUTS[kind].format_map(parts)
        return text.removesuffix("\nelse").removesuffix("\nstep").rstrip()  # empty parts

    def _body(self, body: ir.Body) -> str:
        return "".join([f"\n{self.text(node)}".replace("\n", "\n  ") for node in body])

    def _name(self, item: object, name: str) -> str:
        """Different things of one name are numbered."""
        if item not in self._names:
            self._uses[name] += 1
            self._names[item] = name if self._uses[name] == 1 else f"{name}#{self._uses[name]}"
        return self._names[item]
