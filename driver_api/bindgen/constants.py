"""Evaluate C constant expressions, with C's types, promotions and wrap-around."""

import math
import operator
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any

from pycparser import c_ast

from clcuda.driver_api.bindgen import layout, literals, syntax
from clcuda.driver_api.bindgen.errors import Unrepresentable
from clcuda.driver_api.bindgen.model import Array, Enum, Pointer, Primitive, Type, bare, primitive
from clcuda.driver_api.bindgen.syntax import Node

_Operators = dict[str, Callable[[Any, Any], Any]]
_COMPARISONS: _Operators = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
_ARITHMETIC: _Operators = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BITWISE: _Operators = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
# math.h spells HUGE_VAL, INFINITY and NAN as calls of these.
_NOT_FINITE = {
    f"__builtin_{name}{suffix}": (value, ctype)
    for name, value in (("huge_val", math.inf), ("inf", math.inf), ("nan", math.nan))
    for suffix, ctype in (("", "double"), ("f", "float"))
}


@dataclass(frozen=True)
class Value:
    value: int | float | bytes
    type: Type


class Evaluator:
    """Every failure is an `Unrepresentable`. Without `resolve`, the arithmetic is that of #if."""

    def __init__(
        self,
        names: Mapping[str, Value],
        typedefs: Container[str],
        resolve: Callable[[Node], Type] | None,
    ) -> None:
        self._names = names
        self._typedefs = typedefs
        self._resolve = resolve
        self._int = primitive("int" if resolve else "long long")

    def of_words(self, words: list[str]) -> Value:
        if len(words) == 1 and words[0][0].isdigit():
            return Value(*literals.number(words[0], widest=not self._resolve))
        return self.of_node(syntax.expression(literals.joined(words), self._typedefs))

    def of_node(self, node: Node) -> Value:
        try:
            return self._evaluate(node, True)
        except RecursionError:
            raise Unrepresentable("it nests too deeply") from None

    def integer(self, node: Node) -> int:
        value = self.of_node(node).value
        if not isinstance(value, int):
            raise Unrepresentable("an integer is needed")
        return value

    def _evaluate(self, node: Node, live: bool) -> Value:
        """`live` is false in a branch that is not taken, where only the type matters."""
        match node:
            case c_ast.Constant() if node.value.endswith('"'):
                data = literals.string(node.value)
                return Value(data, Array(primitive("char"), len(data) + 1))
            case c_ast.Constant() if node.value.endswith("'"):
                kind = {"u": "unsigned short", "U": "unsigned int"}.get(node.value[0])
                return Value(literals.character(node.value), primitive(kind) if kind else self._int)
            case c_ast.Constant():
                return Value(*literals.number(node.value, widest=not self._resolve))
            case c_ast.ID() if node.name in self._names:
                return self._names[node.name]
            case c_ast.ID():
                raise Unrepresentable(f"{node.name} is not a constant")
            case c_ast.Cast():
                return converted(self._evaluate(node.expr, live), self._type(node.to_type))
            case c_ast.UnaryOp(op="sizeof" | "_Alignof"):
                size, align = layout.measure(self._type(node.expr))
                return Value(size if node.op == "sizeof" else align, primitive("size_t"))
            case c_ast.UnaryOp(op="+" | "-" | "~" | "!"):
                return self._unary(node.op, self._evaluate(node.expr, live))
            case c_ast.BinaryOp():
                return self._chain(node, live)
            case c_ast.TernaryOp():
                chosen = bool(self._number(self._evaluate(node.cond, live))[0])
                yes = self._evaluate(node.iftrue, live and chosen)
                no = self._evaluate(node.iffalse, live and not chosen)
                if isinstance(yes.value, bytes) and isinstance(no.value, bytes):
                    return Value((yes if chosen else no).value, Pointer(primitive("char")))
                common = _common(self._number(yes)[1], self._number(no)[1])
                return converted(yes if chosen else no, common)
            case c_ast.FuncCall(name=c_ast.ID(name="offsetof"), args=c_ast.ExprList(exprs=[_, _])):
                offset, _ = self._member(self._type(node.args.exprs[0]), node.args.exprs[1])
                return Value(offset, primitive("size_t"))
            case c_ast.FuncCall(name=c_ast.ID(name=name)) if name in _NOT_FINITE:
                if all(getattr(payload, "value", None) == '""' for payload in node.args or ()):
                    return Value(_NOT_FINITE[name][0], primitive(_NOT_FINITE[name][1]))
            # As in `(check_version(), 2)`. But `(1, 2)` is meant as a list of arguments.
            case c_ast.ExprList(exprs=[*effects, last]) if all(map(_is_for_effect, effects)):
                return self._evaluate(last, live)
        raise Unrepresentable("it is not a constant expression")

    def _type(self, node: Node) -> Type:
        if isinstance(node, c_ast.Typename) and self._resolve:
            return self._resolve(node)
        if isinstance(node, c_ast.StructRef):  # as in sizeof(((struct s *)0)->member)
            owner = bare(self._type(node.name))
            return self._member(owner.of if isinstance(owner, Pointer) else owner, node.field)[1]
        return self._evaluate(node, False).type

    def _member(self, record: Type, node: Node) -> tuple[int, Type]:
        if isinstance(node, c_ast.ID) and (found := layout.offset_of(record, node.name)):
            return found
        if isinstance(node, c_ast.StructRef):
            outer, inner_type = self._member(record, node.name)
            inner, member_type = self._member(inner_type, node.field)
            return outer + inner, member_type
        raise Unrepresentable("it names a member whose offset is not known")

    def _number(self, operand: Value) -> tuple[int | float, Primitive]:
        """Return an arithmetic operand after the integer promotions."""
        ctype = bare(operand.type)
        ctype = ctype.base if isinstance(ctype, Enum) else ctype
        if isinstance(operand.value, bytes) or not isinstance(ctype, Primitive):
            raise Unrepresentable("it does arithmetic on a pointer")
        return operand.value, ctype if ctype.floating or ctype.size >= self._int.size else self._int

    def _unary(self, op: str, operand: Value) -> Value:
        value, ctype = self._number(operand)
        if op == "!":
            return Value(int(not value), self._int)
        if op == "~":
            if not isinstance(value, int):
                raise Unrepresentable("~ needs an integer")
            value = ~value
        return converted(Value(-value if op == "-" else value, ctype), ctype)

    def _chain(self, node: Node, live: bool) -> Value:
        """Walk `a | b | c | ...` in a loop, since such chains can be long."""
        steps = []
        while isinstance(node, c_ast.BinaryOp):
            steps.append(node)
            node = node.left
        left = self._evaluate(node, live)
        for step in reversed(steps):
            if step.op in ("&&", "||"):
                truth = bool(self._number(left)[0])
                decided = truth == (step.op == "||")
                right = self._number(self._evaluate(step.right, live and not decided))[0]
                left = Value(int(truth if decided else bool(right)), self._int)
            else:
                left = self._binary(step.op, left, self._evaluate(step.right, live), live)
        return left

    def _binary(self, op: str, left: Value, right: Value, live: bool) -> Value:
        (a, left_type), (b, right_type) = self._number(left), self._number(right)
        if op in ("<<", ">>") and isinstance(a, int) and isinstance(b, int):
            if not 0 <= b < 8 * left_type.size:
                return _undefined(f"it shifts by {b}", left_type, live)
            return Value(literals.wrapped(a << b if op == "<<" else a >> b, left_type), left_type)
        ctype = _common(left_type, right_type)
        a, b = (self._number(converted(operand, ctype))[0] for operand in (left, right))
        if op in _COMPARISONS:
            return Value(int(_COMPARISONS[op](a, b)), self._int)
        if op in _ARITHMETIC:
            result = _ARITHMETIC[op](a, b)
        elif ctype.floating and op != "/":
            raise Unrepresentable(f"{op} needs integers")
        elif op in _BITWISE:
            result = _BITWISE[op](a, b)
        elif ctype.floating:
            result = a / b if b else a * math.copysign(math.inf, b)
        elif b == 0:
            return _undefined("it divides by zero", ctype, live)
        else:
            quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
            result = quotient if op == "/" else a - quotient * b
        return converted(Value(result, ctype), ctype)


def condition(words: list[str]) -> bool:
    """Evaluate the condition of an #if, in which no names are left."""
    value = Evaluator({}, (), None).of_words(words).value
    if not isinstance(value, int):
        raise Unrepresentable("an integer is needed")
    return value != 0


def converted(operand: Value, to: Type) -> Value:
    """Convert as a cast does."""
    value, shape = operand.value, bare(to)
    shape = shape.base if isinstance(shape, Enum) and not shape.problem else shape
    if isinstance(value, bytes):
        if isinstance(shape, Pointer) or (isinstance(shape, Array) and shape.length is None):
            return Value(value, to if isinstance(shape, Pointer) else operand.type)
    elif isinstance(shape, Pointer) and isinstance(value, int):
        return Value(literals.wrapped(value, primitive("uintptr_t")), to)
    elif isinstance(shape, Primitive):
        if shape.floating:
            return Value(literals.rounded(float(value), shape), to)
        if shape.name == "_Bool":
            return Value(int(value != 0), to)
        if isinstance(value, int) or (math.isfinite(value) and literals.holds(shape, int(value))):
            return Value(literals.wrapped(int(value), shape), to)
    raise Unrepresentable("it has a conversion with no constant result")


def _is_for_effect(node: Node) -> bool:
    """Say whether this is a call, or an expression cast to void."""
    if isinstance(node, c_ast.Cast):
        return getattr(node.to_type.type.type, "names", None) == ["void"]
    return isinstance(node, c_ast.FuncCall)


def _common(a: Primitive, b: Primitive) -> Primitive:
    return max(a, b, key=lambda ctype: (ctype.floating, ctype.size, not ctype.signed))


def _undefined(reason: str, ctype: Primitive, live: bool) -> Value:
    if live:
        raise Unrepresentable(reason)
    return converted(Value(0, ctype), ctype)
