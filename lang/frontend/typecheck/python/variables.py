"""Python's variables when they hold compounds, and the parameters of inlined functions.

An assignment in the block that owns a variable makes a new variable, which may have another type.
One in a branch or a loop must keep the structure, and assigns each part.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Symbol
from clcuda.lang.frontend.typecheck.compounds import (
    are_same,
    is_compound,
    is_element,
    is_fixed,
    is_place,
    leaves_of,
    parts_of,
)
from clcuda.lang.frontend.typecheck.context import Context, Slot, a
from clcuda.lang.frontend.typecheck.conversions import (
    are_weak,
    coerce,
    convert,
    converts,
    literal_values,
    require_writable,
    weakened,
)
from clcuda.lang.frontend.typecheck.generic.code import Generator
from clcuda.lang.frontend.typecheck.matrices import assignment
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref, zero
from clcuda.lang.ir.constants import is_constant
from clcuda.lang.ir.types import (
    INT,
    LONG,
    UINT,
    Array,
    Complex,
    FixedArray,
    Scalar,
    Struct,
    Type,
    Vector,
    is_float,
    is_integer,
    is_number,
    promoted,
)
from clcuda.lang.ir.walk import is_same, replace, variable_of, walk
from clcuda.lang.source import Span

Hoisted = list[ir.Var] | None  # the variables to declare further out, if not where they are made


@dataclass
class Inferred:
    """What is known of one variable, from one check of the body to the next."""

    strong: Type | None = None
    weak: Scalar | Complex | None = None  # long, double or complex128, for Python's numbers
    is_wide: bool = False  # it is a parallel sum, or is given a number that no uint32 holds
    is_reassigned: bool = False
    is_pinned: bool = False  # a macro or a pointer may change it
    tile_element: Type | None = None  # if it holds a tile, and is given others

    @property
    def type(self) -> Type:
        if self.strong is None or self.weak is None:
            return self.strong or self.weak or LONG
        strong = promoted(self.strong)
        return LONG if strong == INT or (strong == UINT and self.is_wide) else strong


def changes_type(var: ir.Var, old: Type, new: Type, span: Span) -> CompileError:
    message = f"{var.name} changes its type from {old} to {new}"
    return CompileError(message, span, "use another variable, or convert one of the values")


def is_vector_sum(var: ir.Var, type_: Type | None) -> bool:
    """Whether `var` is the total of Python's `sum`, whose first 0 stands for a vector of zeros."""
    return var.name == "total%" and isinstance(type_, Vector)


def becomes_complex(source: Type, to: Type) -> bool:
    return isinstance(to, Complex) and isinstance(source, Scalar | Complex)


class Variables(Context, ABC):
    infers = True

    def __init__(self, outer: Context, known: dict[Hashable, Inferred]) -> None:
        super().__init__(outer.unit, outer.home, outer.real, outer.name)
        self.continue_from(outer)
        self.known = known
        self.parameters = set(filter(None, outer.variables.visible.values()))
        self.inferred: dict[ir.Var, Inferred] = {}
        self.assigned: set[ir.Var] = set()
        self.constants: dict[ir.Var, ir.Const] = {}  # of variables that only name a typed one
        self.passed: set[ir.Var] = set()  # parameters, which stand for their arguments
        self.reads: list[ir.Var] = []  # of inferred variables, in order
        self.is_stale = False
        self._holders: dict[ir.Var, Inferred] = {}  # of the variables that hold compounds
        self._tile_holders: set[ir.Var] = set()  # those of them that could have their own array
        self._lent: set[ir.Var | None] = set()  # the structs that a function is given to change
        self.changed_by_calls: dict[ir.Var, Span] = {}
        self._overwritten: set[ir.Expr] = set()  # the parts of those that are assigned again

    @abstractmethod
    def infer(self, var: ir.Var, value: ir.Expr, first_read: int, span: Span) -> None:
        """Widens `var` to hold `value`."""

    @abstractmethod
    def read(self, var: ir.Var, span: Span) -> ir.Expr:
        """The value of an inferred variable."""

    def narrowed(self, value: ir.Expr, to: Type, what: str, span: Span) -> ir.Expr:
        """`value` in a type that the user chose, which may be a narrower one of its kind."""
        if isinstance(to, Vector):
            return assignment.declared(self, value, to, what, span)
        if becomes_complex(value.type, to) or (is_float(to) and is_number(value.type)):
            return convert(self, value, to)
        if is_integer(to) and is_integer(value.type) and not converts(self, value, to):
            is_literal = literal_values(self, value)
            return coerce(self, value, to, what) if is_literal else convert(self, value, to)
        return coerce(self, value, to, what, span)

    def held(self, value: ir.Expr, name: str = "value") -> ir.Expr:
        if is_compound(value) or is_fixed(value) or not are_weak(self, [value]):
            return super().held(value, name)
        if is_integer(value.type):
            return self.temporary(convert(self, value, LONG) if value.type == INT else value, name)
        return value if is_constant(value) else weakened(self, self.temporary(value, name))

    def current(self, value: ir.Expr) -> ir.Expr:
        if isinstance(value, ir.Ref) and value.var in self.inferred:
            return self.read(value.var, value.span)
        return super().current(value)

    def emit(self, statement: ir.Stmt) -> None:
        """Every change to a struct comes by here, whichever rule makes it."""
        super().emit(statement)
        if isinstance(statement, ir.Assign) and (var := variable_of(statement.place)):
            if isinstance(statement.place, ir.Field):
                self.changes_argument(var)
                if self.is_python and (isinstance(var.type, Vector) or var in self.parameters):
                    self.unit.in_place_of_cuda.add(statement)
            if var in self._lent and self.is_python and not isinstance(var.type, Vector):
                self.unit.in_place.add(statement)
                self.changed_by_calls[var] = statement.span

    def changes_argument(self, var: ir.Var | None) -> None:
        """If `var` is a parameter, the next check makes it stand for the caller's own struct."""
        if var in self.passed and var in self.inferred and not self.inferred[var].is_pinned:
            self.inferred[var].is_pinned = self.is_stale = True

    def define(self, name: Symbol, value: ir.Expr, by_reference: bool) -> None:
        if not self.is_python:
            super().define(name, value, by_reference)
            return
        key = self.site(name.span)
        known = self.known.setdefault(key, Inferred(is_pinned=name.name in self.addressed))
        # A struct that the function turns out to change is the caller's own, as in Python.
        is_lent = by_reference and known.is_pinned and isinstance(value.type, Struct)
        if is_lent and (part := self.unit.parts.get(value)):
            self.bound[var := ir.Var(name.name, value.type, "local", name.span)] = value
            self.changes_argument(variable_of(part.whole))
        elif is_lent and is_place(value):
            var = ir.Var(name.name, value.type, "local", name.span)
            self.bound[var] = self.fixed_place(value)
            self._lent.add(variable_of(value))
            self.changes_argument(variable_of(value))
        else:
            var = self._holder(name, value, key, None, is_shared=True)
        if by_reference:
            self.passed.add(var)
        self.slots.bind(name, Slot(self.out, []))
        self.bind(name, var)

    def cell(self, name: str, value: ir.Expr, is_generic: bool) -> ir.Expr:
        if not is_generic or is_compound(value) or isinstance(value.type, Array | FixedArray):
            return super().cell(name, value, is_generic)
        made = self._variable(Symbol(name, value.span), value, self.site(name), None)
        self.cells.add(made.var)
        return made

    def store_variable(
        self, name: Symbol, var: ir.Var, value: ir.Expr, first_read: int, span: Span
    ) -> bool:
        """Assigns `var`, unless that is an ordinary store into an ordinary variable."""
        slot = self.slots.find(name)
        is_plain = not (var in self.bound or is_compound(value) or isinstance(value, ir.Table))
        if isinstance(value.type, Generator):
            hint = "call it in the for statement, or in the arguments of a function"
            raise CompileError("a variable cannot hold a generator", span, hint)
        is_own = slot is not None and slot.block is self.out and name.name not in self.addressed
        if is_plain and not (is_own and self.is_generic):
            return False
        if slot and (is_own or (var in self.inferred and var not in self.assigned)):
            hoisted = None if is_own else slot.hoisted
            self.variables.rebind(name, self._holder(name, value, self.site(name.span), hoisted))
        elif var in self._tile_holders and self._rebinds(var, value, span):
            pass
        elif var in self._holders:
            known = self._holders[var]
            self.is_stale |= not known.is_reassigned
            known.is_reassigned = True
            self.overwrite(name.name, self.bound[var], value, first_read, span)
        elif var in self.bound:
            message = f"{name.name} is the caller's, which this function changes"
            raise CompileError(message, span, "assign the new value to another variable")
        else:
            raise changes_type(var, var.type, value.type, span)
        return True

    def _rebinds(self, var: ir.Var, value: ir.Expr, span: Span) -> bool:
        """Gives a variable another tile, unless `value` is no more than another view of its own."""
        from clcuda.lang.frontend.typecheck.views import rebinding  # slow to import

        known, old = self._holders[var], self.bound[var]
        if not (known.tile_element or rebinding.is_other_array(old, value)):
            return False
        element = rebinding.common_element(var.name, old, value, span)
        if element == known.tile_element:
            rebinding.rebind(self, old, value, span)
        else:
            known.tile_element, self.is_stale = element, True
        return True

    def overwrite(self, name: str, old: ir.Expr, new: ir.Expr, first_read: int, span: Span) -> None:
        """Assigns each variable in `old` its counterpart in `new`."""
        stores: list[tuple[ir.Var, ir.Expr]] = []

        def match(place: ir.Expr, value: ir.Expr, is_copied: bool) -> None:
            if is_compound(place) and place.type == value.type:
                is_copied |= is_fixed(value) and self.is_named(value)
                for pair in zip(parts_of(place), parts_of(value), strict=True):
                    match(*pair, is_copied)
            elif is_compound(place) or is_compound(value) or is_fixed(place):
                if not are_same(place, value):
                    hint = "in a branch or a loop, only its numbers can change"
                    old, new = a(place.type), a(value.type)
                    kinds = f"one {place.type} to another" if old == new else f"{old} to {new}"
                    raise CompileError(f"{name} changes from {kinds}", span, hint)
            elif isinstance(place, ir.Ref) and not is_same(place, value):
                if is_copied:
                    self.note_copy(value, place.var)
                stores.append((place.var, self.current(value)))

        match(old, new, False)
        if len(stores) > 1:
            stores = [(var, self.held(value)) for var, value in stores]
        for var, value in stores:
            if "preduce" in self.loops:
                require_writable(self, ref(var), "assign", span)
            self.store_plain(var, value, first_read, span)

    def store_plain(self, var: ir.Var, value: ir.Expr, first_read: int, span: Span) -> None:
        if var in self.inferred:
            self.infer(var, value, first_read, span)
            self.constants.pop(var, None)
        elif is_integer(var.type) and is_float(value.type):
            raise changes_type(var, var.type, value.type, span)
        value = self.narrowed(value, var.type, f"a value for {var.name}", span)
        # A parallel loop may assign an outer variable here: it must then prove to be a reduction.
        Context.assign(self, ir.Ref(var.type, var, span), value, span)

    def refuse_lost_changes(self) -> None:
        """In NumPy a record is a view of its array. Here it is a copy, which must be stored."""
        code = self.out if self.changed_by_calls else []
        stores = [x for x in walk(code) if isinstance(x, ir.Let | ir.Assign) and x.value]
        moves = [(ref(x.var) if isinstance(x, ir.Let) else x.place, x.value) for x in stores]
        for var, span in self.changed_by_calls.items():
            loads = [x for to, x in moves if variable_of(to) is var and x and is_element(x)]
            loads = [x for x in loads if x.type == var.type]
            if loads and not any(
                is_element(to) and x and variable_of(x) is var and x.type == var.type
                for to, x in moves
            ):
                message = f"{var.name} is a copy of an element, so the array would not change"
                hint = f"it is changed at {span}\npass the element itself, or store {var.name} back"
                raise CompileError(message, loads[0].span, hint)

    def _holder(
        self, name: Symbol, value: ir.Expr, key: Hashable, hoisted: Hoisted, is_shared: bool = False
    ) -> ir.Var:
        """A new variable for `value`. It shares an object, unless either may be assigned again."""
        if isinstance(value, ir.Ref) and isinstance(value.type, Array | FixedArray):
            return value.var
        if not (is_compound(value) or isinstance(value, ir.Table)):
            return self._variable(name, value, key, hoisted).var
        var = ir.Var(name.name, value.type, "local", name.span)
        known = self._holders[var] = self.known.setdefault(key, Inferred())
        if self.unit.in_tiles and hoisted is None:
            from clcuda.lang.frontend.typecheck.views import rebinding  # slow to import

            self._tile_holders.add(var)
            if known.tile_element:
                self.bound[var] = rebinding.with_storage(self, value, known.tile_element, name.span)
                return var
            value = value if is_shared else rebinding.kept(self, value, name.span)
        is_borrowed = not is_shared and not self._overwritten.isdisjoint(leaves_of(value))
        copies = known.is_reassigned or hoisted is not None or is_borrowed

        def own(part: ir.Expr, key: Hashable, whole: ir.Expr | None) -> ir.Expr:
            if is_compound(part) and (copies or not is_fixed(part)):
                whole = whole or (part if is_fixed(part) else None)
                made = [own(x, (key, n), whole) for n, x in enumerate(parts_of(part))]
                return replace(part, fields=tuple(made))
            if is_fixed(part) and (whole or not isinstance(part, ir.Const)):
                return part
            source = part.var if whole and isinstance(part, ir.Ref) else None
            if source and source not in self.inferred and part not in self.weak:
                copy = self._declared(ir.Var(name.name, part.type, span=name.span), part, hoisted)
            else:
                copy = self._variable(name, self.current(part) if whole else part, key, hoisted)
            if source in self.cells:
                self.cells.add(copy.var)
            if whole and self.is_named(whole):
                self.note_copy(part, copy.var)
            return copy

        self.bound[var] = own(value, key, None)
        if known.is_reassigned:
            self._overwritten.update(x for x in leaves_of(self.bound[var]) if not is_fixed(x))
        return var

    def _variable(self, name: Symbol, value: ir.Expr, key: Hashable, hoisted: Hoisted) -> ir.Ref:
        known = self.known.setdefault(key, Inferred())
        if not known.is_reassigned:  # an earlier check may have given it another value
            known.strong, known.weak, known.is_wide = None, None, False
        var = ir.Var(name.name, known.type, "local", name.span)
        self.inferred[var] = known
        self.infer(var, value, len(self.reads), name.span)
        value = zero(var.type, name.span) if is_vector_sum(var, var.type) else value
        is_steady = not (known.is_reassigned or known.is_pinned)
        if is_steady and isinstance(value, ir.Const) and value not in self.literals:
            self.constants[var] = value
        return self._declared(var, self.narrowed(value, var.type, name.name, name.span), hoisted)

    def _declared(self, var: ir.Var, value: ir.Expr, hoisted: Hoisted) -> ir.Ref:
        if hoisted is None:
            self.emit(ir.Let(var, value, var.span))
        else:
            hoisted.append(var)
            Context.assign(self, ref(var, var.span), value, var.span)
        return ref(var, var.span)
