"""Flattens a program: enters calls, splits structs into scalars, and turns jumps into flags.

No function is copied, as `passes.inline` would do: its body is lowered again with other values.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from clcuda.lang.analysis.alias import root_of
from clcuda.lang.analysis.callgraph import reachable, recursive
from clcuda.lang.analysis.effects import EFFECTS, traits
from clcuda.lang.analysis.variables import (
    contains,
    variables_addressed,
    variables_assigned,
    variables_used,
)
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import FALSE, element, fields, ref
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.builtins.row import NO_RULE
from clcuda.lang.ir.layout import field_leaves, field_path, leaves
from clcuda.lang.ir.types import (
    BOOL,
    DOUBLE,
    LONG,
    FixedArray,
    Pointer,
    Scalar,
    Struct,
    Type,
    is_float,
)
from clcuda.lang.ir.walk import map_children, replace, variable_of
from clcuda.lang.passes.autodiff import rules, ssa
from clcuda.lang.passes.autodiff.arithmetic import Arithmetic
from clcuda.lang.passes.autodiff.builder import Builder, Value, is_constant, zeros
from clcuda.lang.passes.autodiff.eigenvectors import stored_apart
from clcuda.lang.passes.autodiff.memory import Memory, Target, no_rule, whole
from clcuda.lang.passes.autodiff.signature import Signature
from clcuda.lang.passes.autodiff.ssa import Atom, Place, expression
from clcuda.lang.source import Span

# What the last jump ends: the pass of a loop, the loop, the function.
_SKIP, _STOP, _RETURNED = _FLAGS = [ir.Var(name, BOOL) for name in ("skip", "stop", "returned")]
_JUMPS = {ir.Continue: _FLAGS[:1], ir.Break: _FLAGS[:2], ir.Return: _FLAGS}


class Lowered(NamedTuple):
    """`arrays` gives the root of each operand, by position, that is an array or a global.

    A float in a scalar operand has a root too, by position and offset, for its derivative alone.
    """

    body: ssa.Block
    arrays: dict[int, ir.Var]
    scalars: dict[tuple[int, int], ir.Var]


def lower(program: ir.Program, signature: Signature, order: int) -> Lowered:
    return _Lowering(program, signature, order).run()


class _Lowering:
    def __init__(self, program: ir.Program, signature: Signature, order: int) -> None:
        self.program = program
        self.order = order
        self._rule_depth = 0  # of the declared derivatives that are being inlined
        self.signature = signature
        self.b = Builder()
        self.memory = Memory(self.b)
        self.arithmetic = Arithmetic(self.b, self._inline_partial)
        self.result = ir.Var("result", program.entry.result)
        self.roots = {item.var: item.var for item in program.globals}
        self.addressed = variables_addressed(program.functions.values())
        self.traits = traits(program)
        self.recursive = recursive(program)
        # For each entry of an eigenvector: its step, and what to check if it is stored apart.
        self._entries: dict[ir.Var, tuple[ssa.Chain, ssa.Define, str]] = {}
        declared = [f.declarations.get("derivative", ()) for f in program.functions.values()]
        self._has_eigenvectors = any(len(keys) > 3 for keys in declared)

    def run(self) -> Lowered:
        params = self.program.entry.params
        stored = [item.var for item in self.program.globals if item.var.space == "global"]
        lowered, args = Lowered((), {}, {}), []
        for position, var in enumerate([*params, *stored]):
            type_ = var.type if position < len(params) else Pointer(var.type)  # type: ignore[arg-type]
            param = self.signature.parameter("input", position, type_, var.name)
            if isinstance(type_, Scalar | Struct):
                args.append(tuple(self._scalar_operand(param, position, lowered)))
                continue
            if isinstance(ssa.element_of(param), Pointer):
                raise no_rule(f"{var.name}, a list of arrays,", var.span)
            lowered.arrays[position] = param
            if position < len(params):
                args.append(self.memory.start_of(param))
            else:
                self.roots[var] = param
        self._inline(self.program.entry, args)
        checked: Collection[ir.Var] = self._entries
        if checked and self.order == 1:
            checked = stored_apart(tuple(self.b.out), checked)
        for var in checked:
            chain, slope, check = self._entries[var]
            slope.value = ir.Call(var.type, check, (slope.value,), var.span)
            chain.terms = tuple([(operand, slope.var) for operand, _ in chain.terms])
        return lowered._replace(body=tuple(self.b.out))

    def _scalar_operand(self, param: ir.Var, position: int, lowered: Lowered) -> Iterator[Atom]:
        assert isinstance(param.type, Scalar | Struct)
        for leaf, atom in zip(leaves(param.type), self._split(ref(param)), strict=True):
            if is_float(leaf.type):
                root = lowered.scalars[position, leaf.offset] = ir.Var(param.name, Pointer(DOUBLE))
                (source,) = self.memory.load(whole(root, param.span), DOUBLE)
                atom = self.arithmetic.chain(atom, [(source, ir.Const(leaf.type, 1.0))], param.span)
            yield atom

    def _split(self, value: ir.Expr) -> Value:
        if not isinstance(value.type, Struct):
            return (self.b.define(value),)
        return tuple([atom for field in fields(value) for atom in self._split(field)])

    # Functions.

    def _inline(self, function: ir.Function, args: Sequence[Value]) -> Value:
        b = self.b
        outer = b.values, self.result
        self.result = ir.Var("result", function.result)
        b.values = {self.result: zeros(function.result)}
        b.set_flags(_FLAGS, False)
        for param, value in zip(function.params, args, strict=True):
            self._bind(param, value)
        self._body(function.body)
        result = b.values[self.result]
        b.values, self.result = outer
        return result

    def _inline_partial(self, program: ir.Program, atoms: Value) -> Value:
        outer, self.program = self.program, program
        result = self._inline(program.entry, [(atom,) for atom in atoms])
        self.program = outer
        return result

    def _call(self, node: ir.Call) -> Value:
        function, args = self.program.functions[node.function], [*map(self._value, node.args)]
        if (keys := function.declarations.get("derivative")) and self.arithmetic.wants_partials:
            call = self._call_with_rule if len(keys) == 1 else self._call_with_linear_rule
            return call(function, args, node.span)
        if keys := function.declarations.get(ssa.CHAIN):
            value, *rest = [atom for (atom,) in args]
            terms = zip(rest[::2], rest[1::2], strict=True)
            return (self._declared(keys[0], value, list(terms), node.span),)
        return self._enter(function, args, node.span)

    def _enter(self, function: ir.Function, args: Sequence[Value], span: Span) -> Value:
        if function.name not in self.recursive:
            return self._inline(function, args)
        what = f"the recursive function {function.name}"
        reached = [self.program.functions[key] for key in reachable(self.program, function)]
        types = [function.result, *(param.type for param in function.params)]
        if (
            self.traits[function.name]
            or not all(isinstance(type_, Scalar | Struct) for type_ in types)
            or any(var.space != "local" for var in variables_used(reached))
        ):
            raise no_rule(what, span, "write it as a loop")
        operands = [atom for arg in args for atom in arg]
        return tuple(
            self.arithmetic.without_rule(what, atom, operands, span)
            if is_float(atom.type)
            else atom
            for atom in self._called(function, args, span)
        )

    def _called(self, function: ir.Function, args: Sequence[Value], span: Span) -> Value:
        """The result of a call that stays one."""
        given = [_joined(p.type, iter(a)) for p, a in zip(function.params, args, strict=True)]
        call = self.b.define(ir.Call(function.result, function.name, tuple(given), span))
        return self._split(ref(call))

    def _declared(self, name: str, value: Atom, terms: list[tuple[Atom, Atom]], span: Span) -> Atom:
        """`value`, a result of the function `name`, with the derivative that `terms` give."""
        if name and isinstance(value, ir.Var):
            message = (
                f"{name} reads memory that is being differentiated, which its declared "
                "derivative does not cover; pass the values as arguments"
            )
            self.b.out.append(ssa.Forbid(value, message, span, True))
        if not is_float(value.type):
            return value
        found = self.arithmetic.chain(value, terms, span)
        if self.order == 1:
            return self.b.define(expression(value)) if found is value else found
        if found is value:
            found = ir.Var("v", value.type, span=span)
            self.b.out.append(ssa.Chain(found, value, (), frozenset()))
        chain = self.b.out[-1]
        assert isinstance(chain, ssa.Chain)
        chain.declared_by = name
        return found

    def _call_with_rule(self, function: ir.Function, args: list[Value], span: Span) -> Value:
        rule = self.program.functions[function.declarations["derivative"][0]]
        with_tangents = rules.takes_tangents(function, rule, rule.span)
        for each in (function, rule):
            if (self.traits[each.name].keys() & EFFECTS) - {"assert"}:
                message = f"{each.name} has effects, so a declared derivative cannot stand for it"
                raise CompileError(message, span)
        varying = [n for n, param in enumerate(function.params) if rules.holds_floats(param.type)]
        fixed = [
            tuple([self.b.define(expression(atom)) for atom in arg]) if n in varying else arg
            for n, arg in enumerate(args)
        ]
        # No derivative goes through the function's body. Those of higher order go through the rule.
        detached = [tuple([self._declared("", atom, [], span) for atom in arg]) for arg in fixed]
        result = self._enter(function, detached, span)
        columns: list[tuple[Atom, Value]] = []
        self._rule_depth += 1
        self.arithmetic.wants_partials = self._rule_depth < self.order
        for n in varying:
            for position, atom in enumerate(args[n]):
                if isinstance(atom, ir.Var) and is_float(atom.type):
                    unit = {m: list(zeros(function.params[m].type)) for m in varying}
                    unit[n][position] = ir.Const(atom.type, 1.0)
                    tangents = [tuple(row) for row in unit.values()] if with_tangents else []
                    columns.append((atom, self._enter(rule, fixed + tangents, span)))
        self._rule_depth -= 1
        self.arithmetic.wants_partials = True
        return tuple(
            self._declared(function.name, atom, [(x, column[row]) for x, column in columns], span)
            for row, atom in enumerate(result)
        )

    def _call_with_linear_rule(self, function: ir.Function, args: list[Value], span: Span) -> Value:
        """The checker's own functions of floats name three others or five; the rule is traced once.

        The third moves the result to where it has a derivative. The first takes the arguments,
        that result and the arguments' tangents, in which it is linear. So does the second, which
        can be differentiated. The fourth marks the entries of the vectors whose values repeat,
        and the fifth fails on such a mark, or else gives 1.
        """
        keys = function.declarations["derivative"]
        rule, smooth_rule, nearby, *for_vectors = [self.program.functions[key] for key in keys]

        def following(values: Value, sources: Value) -> Value:
            pairs = zip(values, sources, strict=True)
            return tuple(
                [self.arithmetic.chain(x, [(y, ir.Const(y.type, 1.0))], span) for x, y in pairs]
            )

        fixed = [tuple([self.b.define(expression(atom)) for atom in arg]) for arg in args]
        if self.order > 1:  # so that the next derivative finds the rules again
            result = exact = self._called(function, fixed, span)
            rule = smooth_rule
        else:
            result = exact = self._inline(function, fixed)
            if self._has_eigenvectors:  # values that are found alone may be put together with them
                result = self._inline(nearby, [exact])
        # Each is zero, and has the derivative of an argument.
        seeds = [following(zeros(p.type), x) for p, x in zip(function.params, args, strict=True)]
        tangents = self._inline(rule, [*fixed, result, *seeds])
        if not for_vectors:
            return following(result, tangents)
        found: list[Atom] = []
        marks = self._inline(for_vectors[0], [exact])
        for value, tangent, mark in zip(result, tangents, marks, strict=True):
            slope = ssa.Define(ir.Var("slope", mark.type), expression(mark))
            self.b.out.append(slope)
            found += following((value,), (tangent,))
            if isinstance(mark, ir.Var) and isinstance(chain := self.b.out[-1], ssa.Chain):
                self._entries[chain.var] = chain, slope, for_vectors[1].name
        return tuple(found)

    # Statements.

    def _body(self, body: ir.Body) -> Value:
        for position, node in enumerate(body, 1):
            if isinstance(node, ir.If) and (_ends(node.then) or _ends(node.otherwise)):
                arm = "otherwise" if _ends(node.then) else "then"
                self._statement(replace(node, **{arm: getattr(node, arm) + body[position:]}))
                break
            self._statement(node)
            (skip,) = self.b.values[_SKIP]
            if not is_constant(skip, False):
                if position < len(body):
                    self.b.fork(skip, tuple, partial(self._resume, body[position:]))
                break
        return ()

    def _resume(self, body: ir.Body) -> Value:
        self.b.set_flags(_FLAGS, False)
        return self._body(body)

    def _statement(self, node: ir.Stmt) -> None:
        b = self.b
        match node:
            case ir.Let(var=var, value=value):
                self._bind(var, self._value(value) if value else None)
            case ir.Assign():
                self._assign(node.place, self._value(node.value))
            case ir.Eval():
                self._value(node.value)
            case ir.If():
                arms = partial(self._body, node.then), partial(self._body, node.otherwise)
                b.fork(self._atom(node.test), *arms)
            case ir.Loop():
                self._loop(node)
            case ir.Break() | ir.Continue() | ir.Return():
                if isinstance(node, ir.Return) and node.value:
                    result = self._value(node.value)
                    b.values[self.result] = result
                b.set_flags(_JUMPS[type(node)], True)
            case _:
                assert isinstance(node, ir.Print | ir.Assert)
                statement = map_children(node, lambda child: expression(self._atom(child)))
                b.out.append(ssa.Effect(statement))

    def _loop(self, node: ir.Loop) -> None:
        b = self.b
        assigned, returns = variables_assigned(node), contains(node, ir.Return)
        changing = [var for var in b.values if var in assigned]
        changing += [_RETURNED, self.result] if returns else []

        def advance() -> Value:
            self._resume(node.step)
            return (self._atom(node.test),)

        def one_pass() -> Value:
            self._resume(node.body)
            return b.fork(b.values[_STOP][0], lambda: (FALSE,), advance)

        b.repeat(self._atom(node.test), changing, one_pass, node.span)
        b.values[_SKIP] = b.values[_STOP] = b.values[_RETURNED]

    def _bind(self, var: ir.Var, value: Value | None) -> None:
        is_array = isinstance(var.type, FixedArray)
        if not (is_array or var.space == "shared" or var in self.addressed):
            self.b.values[var] = value or zeros(var.type)
            return
        if is_array and var.space == "local" and (var in self.roots or self.b.loop_depth):
            self.b.out.append(ssa.Clear(var))
        self.roots[var] = var
        if value or not (is_array or var.space == "shared"):
            self.memory.store(whole(var, var.span), var.type, value or zeros(var.type))

    def _assign(self, place: ir.Expr, value: Value) -> None:
        var = variable_of(place)
        if var is None or var in self.roots:
            self._at(place, lambda found: self.memory.store(found, place.type, value))
            return
        start = 0
        while isinstance(place, ir.Field):
            start, place = start + field_leaves(place.value.type, place.name).start, place.value
        old = self.b.values[var]
        self.b.values[var] = (*old[:start], *value, *old[start + len(value) :])

    # Expressions.

    def _atom(self, node: ir.Expr) -> Atom:
        return self._value(node)[0]

    def _value(self, node: ir.Expr) -> Value:
        b = self.b
        match node:
            case ir.Const():
                return (node,)
            case ir.Ref(var=var) if var not in self.roots:
                return b.values[var]
            case ir.Ref(type=FixedArray()):
                return self.memory.start_of(node.var)
            case ir.Index(base=ir.Table()):
                return (
                    b.define(replace(node, indices=(expression(self._atom(node.indices[0])),))),
                )
            case ir.Field() if not self._is_in_memory(node):
                return self._value(node.value)[field_leaves(node.value.type, node.name)]
            case ir.Ref() | ir.Index() | ir.Field():
                return self._at(node, lambda place: self.memory.load(place, node.type))
            case ir.Address():
                return self._at(node.place, self.memory.pointer_to)
            case ir.Make():
                return tuple([atom for field in node.fields for atom in self._value(field)])
            case ir.Select():
                arms = partial(self._value, node.then), partial(self._value, node.otherwise)
                return b.fork(self._atom(node.test), *arms)
            case ir.Cast():
                return (self.arithmetic.cast(node.type, self._atom(node.value), node.span),)
            case ir.Dimension():
                extent = partial(self._extent, node.axis)
                return self.memory.each_target(self._atom(node.array), node.span, extent)
            case ir.Call():
                return self._call(node)
            case ir.Op():
                return self._operation(node)
        return (b.define(node),)

    def _extent(self, axis: int, target: Target) -> Value:
        key = self.signature.slots[target.root].key, axis
        return (self.signature.parameter("extent", key, LONG),)

    def _operation(self, node: ir.Op) -> Value:
        name, span, out = node.name, node.span, self.b.out
        if name in ("syncthreads", "syncwarp", "threadfence"):
            out.append(ssa.Effect(ir.Eval(node)) if name == "threadfence" else ssa.Sync(name, span))
            return ()
        if BUILTINS[name].effect != "atomic":
            return self.arithmetic.apply(node, [self._value(arg) for arg in node.args])
        pointer, operands = node.args[0], tuple(map(self._atom, node.args[1:]))
        kind = pointer.type.element  # type: ignore[union-attr]
        performed = "atomic-exch" if name == "atomic-store" else name

        def update(place: Place) -> Value:
            var = ir.Var("found", kind, span=span)
            self.b.out.append(ssa.Atomic(var, performed, place, operands))
            if is_float(kind):
                message = f"the result of {name} depends on the order of threads"
                self.b.out.append(ssa.Forbid(var, f"{message}, and has no derivative", span))
                if BUILTINS[name].derivative == NO_RULE:
                    message = f"{name} has no derivative; of the atomic updates, only sums have"
                    self.b.out.append(ssa.Forbid(place.root, message, span))
            return (var,) if node.type == kind else ()

        if isinstance(pointer, ir.Address):
            return self._at(pointer.place, update)
        return self._at(element(pointer, ssa.ZERO, span=span), update)

    def _is_in_memory(self, node: ir.Expr) -> bool:
        return isinstance(root_of(node), ir.Index) or variable_of(node) in self.roots

    def _at(self, node: ir.Expr, act: Callable[[Place], Value]) -> Value:
        """`act` on the place in memory that `node` names."""
        path, root = field_path(node), root_of(node)
        if isinstance(root, ir.Ref):
            return act(whole(self.roots[root.var], root.span)._replace(path=path))
        assert isinstance(root, ir.Index)
        (number, offset), indices = self._value(root.base), [*map(self._atom, root.indices)]
        base, span = root.base.type, root.span

        def within(target: Target) -> Value:
            place = self.memory.element(target, base, offset, indices, span)
            return act(place._replace(path=place.path + path))

        return self.memory.each_target(number, span, within)


def _ends(body: ir.Body) -> bool:
    return bool(body) and type(body[-1]) in _JUMPS


def _joined(type_: Type, atoms: Iterator[Atom]) -> ir.Expr:
    if isinstance(type_, Struct):
        return ir.Make(type_, tuple([_joined(member, atoms) for _, member in type_.fields]))
    return expression(next(atoms))
