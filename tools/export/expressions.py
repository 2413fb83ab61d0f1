"""The expressions of a plan as C, with the meaning that `lang.passes.schedule.host` gives them."""

from __future__ import annotations

from clcuda.lang.errors import describe
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array, Pointer, Scalar, Struct
from clcuda.lang.passes.schedule.plan import Plan
from clcuda.tools.export.c_syntax import Spelling, Unexportable, field_names, string

# On uint64_t, where nothing overflows; the result is then cut to its type.
_WRAPPING = {"+": "+", "-": "-", "*": "*", "logand": "&", "logior": "|", "xor": "^"}
_PREFIXES = {"%negate": "-", "lognot": "~", "not": "!"}
_COMPARISONS = {"=": "==", "/=": "!=", "<": "<", ">": ">", "<=": "<=", ">=": ">="}
_DIVISIONS = {"/": "/", "rem": "%", "%floor-divide": "f", "mod": "m"}


class Expressions:
    """Each variable of the plan is one of C: its value, or a View of its array or its cell."""

    def __init__(self, plan: Plan, spelling: Spelling) -> None:
        self.variables: dict[ir.Var, str] = {}
        self._plan = plan
        self._spelling = spelling

    def name(self, var: ir.Var) -> str:
        return self.variables.setdefault(var, f"v{len(self.variables)}")

    def is_stored(self, var: ir.Var) -> bool:
        return var.space == "global" or var in self._plan.cells

    def type_of(self, var: ir.Var) -> str:
        is_view = self.is_stored(var) or isinstance(var.type, Pointer | Array)
        return "View" if is_view else self._spelling.type(var.type)

    def __call__(self, value: ir.Expr) -> str:
        match value:
            case ir.Ref(var=var) if self.is_stored(var) and isinstance(var.type, Scalar | Struct):
                type_ = self._spelling.type(var.type)
                fetch = f"rt_fetch(run, &{self.name(var)}, &({type_}){{0}}, sizeof({type_}))"
                return f"(*({type_} *){fetch})"
            case ir.Ref():
                return self.name(value.var)
            case ir.Const():
                return f"({self._spelling.constant(value)})"
            case ir.Dimension():
                return f"{self(value.array)}.shape[{value.axis}]"
            case ir.Op():
                return f"(({self._spelling.type(value.type)})({self._operation(value)}))"
            case ir.Cast():
                return f"(({self._spelling.type(value.type)}){self(value.value)})"
            case ir.Select():
                return f"({self(value.test)} ? {self(value.then)} : {self(value.otherwise)})"
            case ir.Field(value=whole) if isinstance(whole.type, Struct):
                return f"{self(whole)}.{field_names(whole.type)[whole.type.position(value.name)]}"
        raise Unexportable(f"the expression at {value.span} has no form in C")

    def _operation(self, value: ir.Op) -> str:
        name, first = value.name, value.args[0].type
        is_signed = isinstance(first, Scalar) and first.kind == "signed"
        family = "rt_" if is_signed else "rt_unsigned_"
        match [self(operand) for operand in value.args]:
            case [a] if name in _PREFIXES:
                return f"{_PREFIXES[name]}(uint64_t){a}"
            case [a] if name == "abs":
                return f"rt_abs({a})" if is_signed else a
            case [a, b] if name in _WRAPPING:
                return f"(uint64_t){a} {_WRAPPING[name]} (uint64_t){b}"
            case [a, b] if name in _COMPARISONS:
                return f"{family}compare({a}, {b}) {_COMPARISONS[name]} 0"
            case [a, b] if name in ("min", "max"):
                return f"{family}{name}({a}, {b})"
            case [a, b] if name == "shl":
                return f"rt_shl({a}, {b})"
            case [a, b] if name == "shr":
                return f"{family}shr({a}, {b})"
            case [a, b] if name in _DIVISIONS:
                what = f"integer division by zero in kernel {self._plan.program.entry.name}"
                message = string(describe(what, value.span))
                return f"rt_divide(run, '{_DIVISIONS[name]}', {is_signed:d}, {a}, {b}, {message})"
        raise Unexportable(f"{name} at {value.span} has no form in C")
