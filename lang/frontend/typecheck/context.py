"""The state of checking one function and one program, and the table of rules for forms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from clcuda.lang.analysis.jumps import leaves
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros.expander import Scope
from clcuda.lang.frontend.syntax.definitions import Definition, Definitions
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.sequencing import Sequencer
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import BOOL, FLOAT, VOID, Array, FixedArray, Scalar, Struct, Type
from clcuda.lang.ir.walk import replace, variable_of
from clcuda.lang.source import Span

# A rule is told whether the form's value is wanted, and gives None if there is none.
Rule = Callable[["Context", List, bool], ir.Expr | None]
RULES: dict[str, Rule] = {}


def rule(names: str) -> Callable[[Rule], Rule]:
    """Makes a function the rule for each of the space-separated `names`."""

    def enter(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return enter


class Evaluated(Form):
    """A value that is checked already, as an operand for another rule."""

    __slots__ = ("value",)

    def __init__(self, value: ir.Expr) -> None:
        self.value = value
        self.span = value.span


class Instance:
    """A kernel function at one precision."""

    def __init__(self, key: str, params: tuple[ir.Var, ...], result: Type, span: Span) -> None:
        self.key = key
        self.params = params
        self.result = result
        self.span = span
        self.pure = False  # until its body is checked, so a recursive call counts as an effect
        self.falls_off = False  # whether it can end without returning its value
        self.value_used: Span | None = None
        self.is_finished = False
        self.assumed: set[Type] = set()  # the results that recursive calls took it to have

    def require_value(self, span: Span) -> None:
        self.value_used = self.value_used or span


class Part(Protocol):
    """Some elements of a vector or a matrix, which can be assigned as if they were one place."""

    @property
    def whole(self) -> ir.Expr: ...

    def store(self, cx: Context, place: ir.Expr, value: ir.Expr, span: Span) -> None: ...


class Overlap(NamedTuple):
    """A slice assignment between two array variables, which may yet prove to be one array."""

    target: ir.Var
    source: ir.Var
    is_aligned: bool  # whether it would be right even so
    span: Span


class MustStore(Exception):
    """The array expression at `origin` needs memory of its own, so the check must start again."""

    def __init__(self, origin: Span) -> None:
        self.origin = origin


class Unit(ABC):
    """The functions and globals of one program, as the rules see them. `Checker` completes it."""

    def __init__(self, global_of: Callable[[Definition], ir.Global]) -> None:
        self.functions: dict[str, ir.Function] = {}
        self.globals: dict[ir.Var, ir.Global] = {}
        # Python's += -= &= |= ^= in parallel loops, each with the type of its operand.
        self.augmented: dict[Span, Type] = {}
        # The expressions that stand for part of a vector, and those that NumPy would not copy.
        self.parts: dict[ir.Node, Part] = {}
        self.views: dict[ir.Node, ir.Expr] = {}
        # The assignments that NumPy would make in place, with those to CUDA's vectors apart.
        self.in_place: set[ir.Node] = set()
        self.in_place_of_cuda: set[ir.Node] = set()
        self.returning_arguments: set[str] = set()  # the functions that may give one back
        self.uses_numpy = False
        self.has_complex = False  # whether operators on complex numbers are still to be lowered
        # The code of each lambda by its form's id, and the functions made of generic code.
        self.lambdas: dict[int, tuple[Form, Any]] = {}
        self.outlined: dict[Hashable, Instance] = {}
        self.python_floats: set[ir.Var] = set()  # among the parameters of a launch
        self.stored: set[Span] = set()  # the origins of earlier checks' `MustStore`s
        self.has_tiles = False  # whether Python code with a loop over tiles has been met
        self.in_tiles = False  # whether such a loop is being checked
        self.rebound: set[ir.Var | None] = set()  # the arrays of variables that change their tile
        self.namings: dict[ir.Node, ir.Var | None] = {}  # stores that copy where NumPy would not
        self.overlaps: list[Overlap] = []
        self._global_of = global_of
        self._keys: dict[str, Instance | None] = {}
        self._generated: dict[str, str] = {}

    @abstractmethod
    def check(self, cx: Context, form: Form, wanted: bool) -> ir.Expr | None:
        """Any form, by the definition or the rule that its head names."""

    @abstractmethod
    def instance(self, definition: Definition, real: Scalar, span: Span) -> Instance:
        """A function at one precision, checked if it is new."""

    @abstractmethod
    def code(self, definition: Definition) -> Any:
        """A function's `Code`, for inlining."""

    @abstractmethod
    def settle(self, cx: Context, check: Callable[[Context], object]) -> ir.Body:
        """What `check` emits, once the types of the Python variables in it stop changing."""

    @abstractmethod
    def finish(
        self, instance: Instance, body: Sequence[ir.Stmt], declarations: Mapping[str, Any]
    ) -> None:
        """Adds the function of `instance`."""

    @abstractmethod
    def combiner(self, cx: Context, definition: Definition, type_: Type, span: Span) -> Instance:
        """A generic function, for two values of `type_`."""

    def new_instance(self, name: str, params: tuple[ir.Var, ...], span: Span) -> Instance:
        made = Instance(self._new_key(name), params, VOID, span)
        self._keys[made.key] = made
        return made

    def global_variable(self, definition: Definition) -> ir.Var:
        found = self._global_of(definition)
        self.globals[found.var] = found
        return found.var

    def generated(self, function: ir.Function) -> str:
        """Adds a function that the checker wrote, once for each name, and gives its key."""
        if function.name not in self._generated:
            key = self._generated[function.name] = self._new_key(function.name)
            self.functions[key] = replace(function, name=key)
        return self._generated[function.name]

    def _new_key(self, name: str) -> str:
        key, number = name, 1
        while key in self._keys:
            key = f"{name}-{(number := number + 1)}"
        self._keys[key] = None
        return key


class Frame(ABC):
    """A call that is being inlined."""

    caller: Frame | None
    loops: int  # how many loops the call stands in

    @abstractmethod
    def leave(self, cx: Context, value: ir.Expr | None, span: Span) -> None:
        """Emits a return from it."""


class Slot(NamedTuple):
    """The block that a Python variable belongs to, and what must be declared there for it."""

    block: list[ir.Stmt]
    hoisted: list[ir.Var]


class Environment(NamedTuple):
    """The attributes of a `Context` that an inlined function has for itself."""

    home: Definitions
    name: str
    real: Scalar
    is_python: bool
    addressed: set[str]
    variables: Scope[ir.Var]
    slots: Scope[Slot | None]
    frame: Frame | None
    path: Hashable  # the calls that led here


class Context(Sequencer):
    is_python = False
    infers = False  # whether Python code can be checked in it

    def __init__(self, unit: Unit, home: Definitions, real: Scalar = FLOAT, name: str = "") -> None:
        super().__init__()
        self.unit = unit
        self.home = home
        self.real = real  # also the type of a float literal that nothing else decides
        self.name = name
        self.result: Type = VOID
        self.variables: Scope[ir.Var] = Scope()
        self.literals: dict[ir.Node, int | float] = {}  # each one's value as it was written
        # What adapts as a literal does but is no constant, with numbers that stand for its values.
        self.weak: dict[ir.Node, list[int | float]] = {}
        self.guesses: set[ir.Node] = set()  # literals in place of variables of unsettled type
        self.sizes: set[ir.Node] = set()  # the longs that may stand for an int, such as extents
        self.loops: list[str] = []  # "loop", "step", "pfor" or "preduce", the innermost last
        self.outside: set[ir.Var] = set()  # inside a parallel loop, what it must not assign
        self.shared_names: set[str] = set()
        self.slots: Scope[Slot | None] = Scope()
        self.frame: Frame | None = None
        self.path: Hashable = ()
        self.has_inlined = False
        self.declared: dict[str, tuple[Any, ...]] = {}  # by the inlined functions
        self.cells: set[ir.Var] = set()  # the fields of the objects that the kernel made
        self.copied: set[ir.Var] = set()  # those of them that Python would share with a copy
        self.read_only: set[ir.Var] = set()  # the structs that a recursive function is given
        self.consumed: set[Type] = set()  # the generators that a loop has run
        self._suspended: list[Scope[ir.Var]] = []  # the variables of the callers
        self._sites: Counter[Hashable] = Counter()

    def continue_from(self, outer: Context) -> None:
        """Starts where `outer` stands, in a way that leaves that as it is."""
        vars(self).update(outer.environment._asdict())
        self.result, self.shared_names = outer.result, outer.shared_names
        self.declared, self.read_only = outer.declared, outer.read_only
        for name in "literals weak sizes loops outside bound cells consumed _suspended".split():  # noqa: SIM905
            setattr(self, name, getattr(outer, name).copy())

    @property
    def environment(self) -> Environment:
        return Environment(*[getattr(self, name) for name in Environment._fields])

    @contextmanager
    def entered(self, environment: Environment) -> Iterator[None]:
        outer = self.environment
        self._suspended.append(self.variables)
        vars(self).update(environment._asdict())
        try:
            yield
        finally:
            self._suspended.pop()
            vars(self).update(outer._asdict())

    @property
    def is_generic(self) -> bool:
        """Whether a constant test drops the other branch unchecked."""
        return self.frame is not None

    def site(self, label: Hashable) -> Hashable:
        """Names this visit of a place in the source, alike in each check of the function."""
        self._sites[key := (self.path, label)] += 1
        return key, self._sites[key]

    def named_variables(self) -> set[ir.Var]:
        """The variables that any name reaches, here or in a caller."""
        scopes = (*self._suspended, self.variables)
        found = {var for scope in scopes for var in scope.visible.values() if var is not None}
        return found | _variables_in(self.bound[var] for var in found if var in self.bound)

    def is_named(self, value: ir.Expr) -> bool:
        """Whether an object can also be reached through some name."""
        return not self.named_variables().isdisjoint(_variables_in([value]))

    def note_copy(self, source: ir.Expr, copy: ir.Var) -> None:
        """`copy` holds a field of an object that is still to be reached in its old place."""
        self.copied |= {copy, *_variables_in([source])}

    def current(self, value: ir.Expr) -> ir.Expr:
        """What a variable that is bound to `value` reads as."""
        if compounds.is_compound(value) and not compounds.is_fixed(value):
            return compounds.map_parts(value, self.current)
        return value

    def held(self, value: ir.Expr, name: str = "value") -> ir.Expr:
        made = super().held(value, name)
        if value in self.weak:
            self.weak[made] = self.weak[value]
        return made

    def fixed_place(self, place: ir.Expr) -> ir.Expr:
        """The same place, whatever is assigned later."""
        if isinstance(place, ir.Field):
            return replace(place, value=self.fixed_place(place.value))
        if isinstance(place, ir.Index):
            indices = tuple([self.held(index, "index") for index in place.indices])
            return replace(place, base=self.held(place.base), indices=indices)
        return place

    def alias(self, name: Symbol, value: ir.Expr) -> None:
        """Makes `name` stand for a variable, a place, a constant or a compound, with no copy."""
        if isinstance(value, ir.Ref):
            self.bind(name, value.var)
        else:
            self.bind(name, var := ir.Var(name.name, value.type, "local", name.span))
            self.bound[var] = value

    def define(self, name: Symbol, value: ir.Expr, by_reference: bool) -> None:
        """Binds a parameter, or the variable of a loop."""
        if by_reference and isinstance(value.type, Struct) and compounds.is_place(value):
            self.alias(name, self.fixed_place(value))
        elif isinstance(value.type, Array | FixedArray):
            self.alias(name, value)
        else:
            self.bind(name, var := self.declare(name.name, value, name.span))
            if isinstance(value, ir.Dimension) or {value, variable_of(value)} & self.sizes:
                self.sizes.add(var)

    def cell(self, name: str, value: ir.Expr, is_generic: bool) -> ir.Expr:
        """The variables that hold a field of a new object."""
        if compounds.is_compound(value) and not compounds.is_fixed(value):
            return compounds.map_parts(value, lambda part: self.cell(name, part, is_generic))
        if compounds.is_compound(value) or isinstance(value.type, Array | FixedArray):
            return value
        self.cells.add(var := self.declare(name, value, value.span))
        return ir.Ref(var.type, var, value.span)

    def narrowed(self, value: ir.Expr, to: Type, what: str, span: Span) -> ir.Expr:
        """`value` in the type of a result or a field, where Python lets that be narrower."""
        return value

    def check(self, form: Form, wanted: bool) -> ir.Expr | None:
        if isinstance(form, Evaluated):
            return form.value
        value = self.unit.check(self, form, wanted)
        return None if value is None else self.shallow(value)

    def value(self, form: Form) -> ir.Expr:
        value = self.check(form, True)
        if value is None:
            raise no_value(form)
        return value

    def values(self, forms: Sequence[Form]) -> list[ir.Expr]:
        """Operands, evaluated from left to right."""
        marked = [(self.value(form), self.mark()) for form in forms]
        return [self.keep(value, mark) for value, mark in marked[::-1]][::-1]

    def test(self, form: Form) -> ir.Expr:
        value = self.value(form)
        if value.type != BOOL:
            hint = f"compare it: (/= {brief(form, 30)} 0)" if isinstance(value.type, Scalar) else ""
            raise CompileError(f"a test must be a bool, not {a(value.type)}", form.span, hint)
        return value

    def statement(self, form: Form) -> None:
        value = self.check(form, False)
        for part in () if value is None else compounds.leaves_of(value):
            if not isinstance(part, ir.Const | ir.Ref | ir.Table):
                self.emit(ir.Eval(part, form.span))

    def body(self, forms: Sequence[Form], wanted: bool = False) -> ir.Expr | None:
        """Statements, the last of which gives the value if one is wanted."""
        for form in forms[:-1] if wanted else forms:
            self.statement(form)
            if self.is_generic and leaves(self.out[-1:]):
                return None  # what follows may be meant for other types
        return self.check(forms[-1], True) if wanted and forms else None

    def assign(self, place: ir.Expr, value: ir.Expr, span: Span) -> None:
        if part := self.unit.parts.get(place):
            part.store(self, place, value, span)
        else:
            super().assign(place, value, span)

    def bind(self, name: Symbol, var: ir.Var) -> None:
        self.variables.bind(name, var)

    @contextmanager
    def loop_block(self, kind: str, span: Span) -> Iterator[list[ir.Stmt]]:
        """Gathers what is emitted in one part of a loop."""
        self.loops.append(kind)
        with self.block(span) as statements:
            yield statements
        self.loops.pop()

    @property
    def in_parallel(self) -> bool:
        return "pfor" in self.loops or "preduce" in self.loops


def _variables_in(values: Iterable[ir.Expr]) -> set[ir.Var]:
    parts = (part for value in values for part in compounds.leaves_of(value))
    return {var for part in parts if not compounds.is_fixed(part) and (var := variable_of(part))}


def no_value(form: Form) -> CompileError:
    head = head_of(form)
    is_choice = head in ("if", "cond", "case")
    hint = "as an expression it needs a value in every case" if is_choice else ""
    return CompileError(f"{head or brief(form)} gives no value here", form.span, hint)


def a(type_: Type) -> str:
    """A type with its article, for messages."""
    if str(type_) == "None":
        return "None"
    return f"{'an' if str(type_).lstrip('(')[0] in 'aeio' else 'a'} {type_}"


def type_list(types: Sequence[Type]) -> str:
    return f"({' '.join(map(str, types))})"
