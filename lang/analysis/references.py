"""The elements that each parallel loop reads and writes, through any depth of calls."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, Literal, NamedTuple

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.alias import Context, Memory, PointsTo, root_of
from clcuda.lang.analysis.effects import is_atomic
from clcuda.lang.analysis.jumps import jumps_out, leaves
from clcuda.lang.analysis.ranges import comparisons
from clcuda.lang.analysis.terms import Counter, Frame, Term, Terms, sources_of, term_of
from clcuda.lang.analysis.variables import (
    contains,
    variables_assigned,
    variables_changed,
    variables_declared,
    variables_used,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import EXTREMES, element, long, ref
from clcuda.lang.ir.layout import field_path
from clcuda.lang.ir.types import BOOL, LONG, Array, FixedArray, Pointer, is_integer
from clcuda.lang.ir.walk import children, variable_of, walk

Use = Literal["read", "write", "atomic"]
Indices = tuple[Affine, ...]
Guard = tuple[Affine, bool]  # a test, and whether it holds
CHOICES = (*EXTREMES, "logand", "logior")  # applied twice to one operand, each gives the same


class Scope(NamedTuple):
    """The tests and the loops that a reference stands under, the parallel one first."""

    guards: tuple[Guard, ...] = ()
    counters: tuple[Counter, ...] = ()

    def given(self, test: Affine, holds: bool) -> Scope:
        return self._replace(guards=(*self.guards, (test, holds)))


class Reference(NamedTuple):
    """A use of an element, or of a global, which has no indices."""

    use: Use
    memory: Memory
    indices: Indices
    node: ir.Expr | ir.Assign  # the load, the assignment or the atomic
    place: ir.Expr
    array: Affine | None  # the array or pointer that the indices count from
    shape: Indices  # empty where it is not known
    old: Affine  # what the place holds
    value: Affine | None  # what is stored, or an atomic's last operand
    scope: Scope

    @property
    def fields(self) -> tuple[str, ...]:
        return field_path(self.place)


class Effect(NamedTuple):
    """A change that a pass makes. One that `is_repeatable` can be made twice with no harm."""

    value: Affine | None
    scope: Scope
    is_repeatable: bool


class LoopReferences(NamedTuple):
    """`indices` are the loop's own. `asserted` has the tests of the assertions before it."""

    loop: ir.Pfor | ir.Preduce
    indices: tuple[Counter, ...]
    references: list[Reference]
    asserted: list[Affine]
    variables: dict[ir.Var, Affine]  # as the loop starts
    results: list[Effect]  # the assignments to the result of a reduction
    # Of the values that inner loops leave untraced: those that no arithmetic has built up, such as
    # a minimum, each with its start; and the integers that start from no place of the pass's own.
    chosen: dict[Term, Affine]
    searched: set[Term]


def parallel_references(program: ir.Program) -> list[LoopReferences]:
    """A loop in a called function is listed once for each call with different arguments."""
    return _Collector(program).loops


class _Call(Frame):
    def __init__(self, terms: Terms, function: ir.Function, context: Context, args: Any) -> None:
        super().__init__(terms, function, [form for form, _ in args])
        self.context = context
        self.changing = variables_changed(function)
        # The element that each pointer points at.
        self.offsets: dict[ir.Var, Indices] = {
            param: offset
            for param, (_, offset) in zip(function.params, args, strict=False)
            if param not in self.changing
        }


class _Collector:
    def __init__(self, program: ir.Program) -> None:
        self.loops: list[LoopReferences] = []
        self._program = program
        self._points_to = PointsTo(program)
        self._terms = Terms(program)
        self._active: list[str] = []
        self._visited: set[Hashable] = set()
        self._private: set[ir.Var] = set()  # the variables of which each pass has its own
        self._asserted: list[Affine] = []
        self._unset: set[Term] = set()  # the values of variables that have been given none
        nodes = list(walk(program.functions.values()))
        in_place = {node.args[0] for node in nodes if is_atomic(node)}
        self._has_inner_pointers = any(
            isinstance(node, ir.Address) and isinstance(root_of(node.place), ir.Index)
            for node in nodes
            if node not in in_place
        )
        args = [(self._terms.form("Argument", x.type, label=x), ()) for x in program.entry.params]
        self._body(program.entry.body, _Call(self._terms, program.entry, (), args), Scope())

    def _body(self, body: ir.Body, frame: _Call, scope: Scope) -> None:
        for node in body:
            self._statement(node, frame, scope)
            if isinstance(node, ir.If) and (leaves(node.then) or leaves(node.otherwise)):
                scope = scope.given(frame.form(node.test), not leaves(node.then))
            elif jumps_out([node]) or contains(node, ir.Return):
                scope = scope.given(self._terms.untraced(BOOL), True)

    def _statement(self, node: ir.Stmt, frame: _Call, scope: Scope) -> None:
        match node:
            case ir.Pfor() | ir.Preduce():
                self._parallel(node, frame)
            case ir.If():
                self._branch(node, frame, scope)
            case ir.Loop():
                self._serial(node, frame, scope)
            case ir.Let(var, value):
                self._visit(children(node), frame, scope)
                frame.forms[var] = frame.form(value) if value else self._terms.untraced(var.type)
                if value and var not in frame.changing:
                    frame.offsets[var] = self._offset(value, frame)
                if self._terms.in_loop:
                    self._private.add(var)
                if not value:
                    self._unset.update(frame.forms[var].terms)
            case ir.Assign(place, value):
                self._visit([value], frame, scope)
                self._note("write", node, place, frame, scope, value)
                if isinstance(place, ir.Ref):
                    frame.forms[place.var] = frame.form(value)
                    if self._terms.in_loop and _is_result(self.loops[-1].loop, place.var):
                        repeats = place.type == BOOL or getattr(value, "name", "") in CHOICES
                        self.loops[-1].results.append(
                            Effect(frame.forms[place.var], scope, repeats)
                        )
                elif whole := variable_of(place):
                    frame.forget([whole])
            case _:
                self._visit(children(node), frame, scope)
                if isinstance(node, ir.Assert) and not self._terms.in_loop:
                    self._asserted.append(frame.form(node.test))

    def _parallel(self, node: ir.Pfor | ir.Preduce, frame: _Call) -> None:
        indices = tuple([Counter([frame.form(extent)]) for extent in node.extents])
        frame.forms.update(zip(node.indices, map(Affine.of_term, indices), strict=True))
        before = [*self._asserted], dict(frame.forms)
        self.loops.append(LoopReferences(node, indices, [], *before, [], {}, set()))
        value = [ir.Eval(node.value)] if isinstance(node, ir.Preduce) else []
        self._terms.in_loop = True
        self._body((*node.body, *value), frame, Scope((), indices))
        self._terms.in_loop = False
        self._private.clear()
        frame.forget([node.var] if isinstance(node, ir.Preduce) else [])

    def _branch(self, node: ir.If, frame: _Call, scope: Scope) -> None:
        self._visit([node.test], frame, scope)
        test, before, after = frame.form(node.test), frame.forms, []
        for arm, holds in ((node.then, True), (node.otherwise, False)):
            frame.forms = dict(before)
            self._body(arm, frame, scope.given(test, holds))
            after.append(frame.forms)
        frame.forms = before
        for var in variables_assigned(node) & before.keys():
            before[var] = self._terms.form("Select", var.type, test, *(x[var] for x in after))

    def _serial(self, node: ir.Loop, frame: _Call, scope: Scope) -> None:
        before = dict(frame.forms)
        self._forget(node, frame, before)
        # A `while` loop may step its counter in its last statement.
        body, last = (node.body, node.step) if node.step else (node.body[:-1], node.body[-1:])
        match last:
            case (ir.Assign(ir.Ref(var=var), following),) if (
                scope.counters
                and var in before
                and variables_declared(body).isdisjoint(variables_used(following))
            ):
                step = frame.form(following) - frame.form(ref(var))
                is_steady = not sources_of([step]) and var not in variables_changed(body)
                if is_steady and is_integer(var.type) and step.value != 0:
                    counter = _counter(node, frame, var, before[var], step.value or 0)
                    moved = Affine({counter: -1 if (step.value or 0) < 0 else 1})
                    if step.value is None:
                        moved = self._terms.form("*", var.type, step, moved)
                    frame.forms[var] = before[var] + moved
                    scope = scope._replace(counters=(*scope.counters, counter))
        self._visit([node.test], frame, scope)
        scope = scope.given(frame.form(node.test), True)
        self._body(node.body, frame, scope)
        frame.forget(variables_assigned(node.body))
        self._body(node.step, frame, scope)
        self._forget(node, frame, before)

    def _forget(self, node: ir.Loop, frame: _Call, before: dict[ir.Var, Affine]) -> None:
        """Forgets the variables that a serial loop assigns, but notes how they came about."""
        frame.forget(assigned := variables_assigned(node))
        if not self._terms.in_loop:
            return
        loop, nodes = self.loops[-1], list(walk(node))
        # A function's early returns also leave a loop, which runs once.
        repeated = [x for x in nodes if isinstance(x, ir.Loop) and not isinstance(x.test, ir.Const)]
        built = {variable_of(x.place) for x in nodes if isinstance(x, ir.Assign) and _builds_up(x)}
        for var in assigned & before.keys() & variables_assigned(repeated):
            if var not in built:
                loop.chosen.update(dict.fromkeys(frame.forms[var].terms, before[var]))
            starts = {x for x in before[var].terms if x.sources} - loop.searched - self._unset
            is_free = all(x.name in ("mod", "rem", "logand") for x in starts)  # as a hash is
            if is_free and is_integer(var.type):
                loop.searched.update(frame.forms[var].terms)

    def _visit(self, nodes: Iterable[ir.Node], frame: _Call, scope: Scope) -> None:
        for node in nodes:
            match node:
                case ir.Address():
                    self._visit(children(root_of(node.place)), frame, scope)
                case ir.Index() | ir.Field() | ir.Ref() if _is_place(node):
                    self._note("read", node, node, frame, scope)
                case ir.Select():
                    self._visit([node.test], frame, scope)
                    for arm, holds in ((node.then, True), (node.otherwise, False)):
                        self._visit([arm], frame, scope.given(frame.form(node.test), holds))
                case ir.Op(_, _, (pointer, *operands)) if is_atomic(node):
                    self._visit(operands, frame, scope)
                    is_named = isinstance(pointer, ir.Address)
                    place: Any = children(pointer)[0] if is_named else element(pointer, long(0))
                    self._note("atomic", node, place, frame, scope, *operands[-1:])
                case _:
                    self._visit(children(node), frame, scope)
                    if isinstance(node, ir.Call):
                        self._call(node, frame, scope)

    def _note(
        self,
        use: Use,
        node: ir.Expr | ir.Assign,
        place: ir.Expr,
        frame: _Call,
        scope: Scope,
        value: ir.Expr | None = None,
    ) -> None:
        root = root_of(place)
        self._visit(children(root), frame, scope)
        if not (scope.counters and _is_place(root)) or isinstance(place.type, Pointer):
            return
        indices, array, shape = Indices(), None, Indices()
        if isinstance(root, ir.Index):
            indices, array = self._indices(root, frame), _array_under(frame.form(root.base))
            if isinstance(kind := root.base.type, Array):
                shape = tuple(
                    frame.form(ir.Dimension(LONG, root.base, n)) for n in range(kind.rank)
                )
            elif isinstance(kind, FixedArray):
                shape = tuple(Affine({}, extent) for extent in kind.shape)
        stored = frame.form(value) if value else None
        facts = place, array, shape, frame.form(place), stored, scope
        for memory in self._points_to.storage(root, frame.context):
            if memory.var not in self._private or memory.is_argument:
                self.loops[-1].references.append(Reference(use, memory, indices, node, *facts))

    def _indices(self, place: ir.Index, frame: _Call) -> Indices:
        own, offset = tuple(map(frame.form, place.indices)), self._offset(place.base, frame)
        return (*offset[:-1], offset[-1] + own[0]) if offset else own

    def _offset(self, pointer: ir.Expr, frame: _Call) -> Indices:
        """The element that a pointer points at; no indices at all for a whole array."""
        match pointer:
            case _ if not isinstance(pointer.type, Pointer):
                return ()
            case ir.Ref(_, var) if var in frame.offsets:
                return frame.offsets[var]
            case ir.Address(_, place):
                root = root_of(place)
                return self._indices(root, frame) if isinstance(root, ir.Index) else ()
            case ir.Select(_, _, then, otherwise):
                if (offset := self._offset(then, frame)) == self._offset(otherwise, frame):
                    return offset
        return (frame.form(pointer),) if self._has_inner_pointers else ()

    def _call(self, call: ir.Call, caller: _Call, scope: Scope) -> None:
        pointees = (self._points_to.pointees(arg, caller.context) for arg in call.args)
        if not (self._program.globals or any(pointees)):
            return
        context = self._points_to.enter(call.function, call.args, caller.context)
        given = tuple([(caller.form(arg), self._offset(arg, caller)) for arg in call.args])
        if call.function in self._active:  # one more visit stands for all deeper calls
            given = ()
        if (key := (call.function, context, given, scope.counters[:1])) in self._visited:
            return
        self._visited.add(key)
        function = self._program.functions[call.function]
        self._private.update(function.params if self._terms.in_loop else ())
        self._active.append(call.function)
        self._body(function.body, _Call(self._terms, function, context, given), scope)
        self._active.pop()


def _is_place(node: ir.Node) -> bool:
    """Whether `node` is an element or a global, or a field of one."""
    root = root_of(node)
    return isinstance(root, ir.Index) or (isinstance(root, ir.Ref) and root.var.space != "local")


def _builds_up(node: ir.Assign) -> bool:
    """Whether a variable's new value is worked out from its old, other than by choosing."""
    value = node.value
    is_choice = isinstance(value, ir.Select) or getattr(value, "name", None) in CHOICES
    return not is_choice and variable_of(node.place) in variables_used(value)


def _is_result(loop: ir.Pfor | ir.Preduce, var: ir.Var) -> bool:
    return isinstance(loop, ir.Preduce) and var in variables_used(loop.value)


def _array_under(pointer: Affine) -> Affine:
    """The array into which a pointer was taken."""
    match term_of(pointer):
        case Term(name="Address", operands=(place,)):
            match term_of(place):
                case Term(name="Index", operands=(array, *_)):
                    return _array_under(array)
    return pointer


def _counter(loop: ir.Loop, frame: Frame, var: ir.Var, start: Affine, step: int) -> Counter:
    """A `step` of zero is one that is not a constant, which leaves the limits unknown."""
    limits, sign = [], 1 if step > 0 else -1
    for relation, left, right in comparisons(loop.test, True) if step else ():
        if relation == "/=" and abs(step) == 1:  # as a Lisp `do` usually ends
            relation = "<" if step > 0 else ">"
        if relation[0] == ("<" if step > 0 else ">") and frame.form(left) == frame.form(ref(var)):
            stop = frame.form(right)
            for end in _ends(stop, start if relation == "<" else None) if step > 0 else [stop]:
                limits.append((end - start) * sign + ("=" in relation))
    stops_early = jumps_out(loop.body, ir.Break) or contains(loop, ir.Return)
    return Counter(limits, 0 if stops_early else abs(step))


def _ends(stop: Affine, start: Affine | None) -> list[Affine]:
    """What a loop that counts up to `stop` stays below. At `start` it would make no pass at all."""
    match term_of(stop):
        case Term(name="min", operands=operands):
            return [end for operand in operands for end in _ends(operand, start)]
        case Term(name="max", operands=(inner, least)) if least == start:
            if (term := term_of(inner)) and term.name == "min":
                return _ends(inner, start)
    return [stop]
