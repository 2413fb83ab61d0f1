"""Lowers the headers of `for` loops, and reductions over generators."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import NamedTuple

from clcuda.lang.frontend.python import numba_names, numpy_calls
from clcuda.lang.frontend.python.expressions import Expressions, within
from clcuda.lang.frontend.python.liveness import names
from clcuda.lang.frontend.python.resolution import ArrayFunction, Named, call, prange
from clcuda.lang.frontend.syntax.forms import Form, List, Number, Symbol, head_of

PTILES = ArrayFunction("ptiles")
_EXITS = ast.Break, ast.Return, ast.Yield, ast.YieldFrom
_REDUCERS: tuple[tuple[object, str], ...] = (
    (sum, "+"), (min, "min"), (max, "max"), (any, "or"), (all, "and"),
)  # fmt: skip


class Ranges(NamedTuple):
    """Loops that count from zero: bindings around them, their rows, and bindings inside."""

    before: list[Form]
    rows: list[Form]
    inside: list[Form]

    def body(self, forms: Sequence[Form]) -> Sequence[Form]:
        if not self.inside:
            return forms
        span = self.inside[0].span
        return [call(span, "let*", List(self.inside, span), *forms)]


class Loops(Expressions):
    def calls(self, node: ast.expr, *callees: object) -> bool:
        if not isinstance(node, ast.Call):
            return False
        found = self.meaning(node.func, called=True)
        return any(
            found is x or (isinstance(found, Named | ArrayFunction) and found == x) for x in callees
        )

    def is_plain(self, node: ast.AST) -> bool:
        """Whether `node` reads no array and has no effect, so that it may be evaluated early."""
        match node:
            case ast.Subscript(value=ast.Attribute(attr="shape")):
                return True
            case ast.Subscript():
                return False
            case ast.Call() if not self.calls(node, len, min, max, abs, prange, PTILES):
                return False
        return all(map(self.is_plain, ast.iter_child_nodes(node)))

    def target(self, node: ast.expr) -> Form:
        if not isinstance(node, ast.Name):
            raise self.source.error("this loop takes one variable", node)
        return self.variable(node.id, self.source.span(node))

    def _bounds(self, node: ast.expr, rows: list[Form]) -> tuple[Form, Form, Form]:
        """The start, stop and step of a range, each evaluated once."""
        assert isinstance(node, ast.Call)
        span = self.source.span(node)
        if node.keywords or not 1 <= len(node.args) <= 3:
            raise self.source.error("a range takes a stop, or a start, a stop and a step", node)
        given = self.values(node.args)
        if len(given) == 1:
            head = "%extents" if self.calls(node, prange) else "%bound"
            return Number(0, span), call(span, head, given[0]), Number(1, span)
        for position, name in enumerate(("start", "stop", "step")[: len(given)]):
            bound = given[position]
            if not (isinstance(bound, Number) and isinstance(bound.value, int)):
                given[position] = self.held(name, call(bound.span, "%bound", bound), rows)
        start, stop, step = (*given, Number(1, span))[:3]
        if step == Number(0):
            raise self.source.error("the step of a range must not be zero", node)
        if not isinstance(step, Number):
            step = self.held("step", call(span, "%step", step), rows)
        return start, stop, step

    def ranges(self, headers: Sequence[tuple[ast.expr, ast.expr]]) -> Ranges:
        """Parallel loops, from the target and the range of each."""
        made = Ranges([], [], [])
        for target, header in headers:
            if self.calls(header, PTILES):
                self._over_tiles(target, header, made)
                continue
            if isinstance(target, ast.Tuple | ast.List):
                made.rows.extend(self._over_shape(target, header, made.before))
                continue
            span, index = self.source.span(header), self.target(target)
            start, stop, step = self._bounds(header, made.before)
            if (start, step) == (Number(0), Number(1)):
                made.rows.append(List((index, _wide(stop)), span))
                continue
            number = self.temporary(ast.unparse(target), span)
            passes = call(span, "-", stop, start)
            offset: Form = number
            if step != Number(1):
                passes = call(span, "%passes", start, stop, step)
                offset = call(span, "*", step, number)
            made.rows.append(List((number, _wide(passes)), span))
            made.inside.append(List((index, call(span, "+", start, offset)), span))
        return made

    def _over_tiles(self, target: ast.expr, header: ast.expr, made: Ranges) -> None:
        span = self.source.span(header)
        if not isinstance(target, ast.Tuple | ast.List):
            made.rows.append(List((self.target(target), self.value(header)), span))
            return
        item, indices = self.temporary("tile", span), [*map(self.target, target.elts)]
        made.rows.append(List((item, self.value(header)), span))
        for index in indices:
            taken = call(span, "destructuring-bind", List(indices, span), item, index)
            made.inside.append(List((index, taken), span))

    def _shape(self, target: ast.Tuple | ast.List, header: ast.expr) -> Form:
        """The extents of `for i, j in cu.prange(shape)`."""
        assert isinstance(header, ast.Call)
        if len(header.args) != 1 or header.keywords:
            hint = "give it one tuple, as in cu.prange((n, m))"
            raise self.source.error("a loop with several indices runs over a shape", header, hint)
        return call(
            self.source.span(header), "%extents", self.value(header.args[0]), len(target.elts)
        )

    def _over_shape(
        self, target: ast.Tuple | ast.List, header: ast.expr, rows: list[Form]
    ) -> list[Form]:
        span, shape = (
            self.source.span(header),
            self.held("shape", self._shape(target, header), rows),
        )
        indices = map(self.target, target.elts)
        return [List((x, call(span, "aref", shape, n)), span) for n, x in enumerate(indices)]

    def _iterable(self, node: ast.expr) -> Form:
        """What a loop runs over, which may be a call that has no meaning elsewhere."""
        span, rows = self.source.span(node), list[Form]()
        if self.calls(node, range, prange):
            bounds = self._bounds(node, rows)
            return within(rows, call(span, "%range", *bounds))
        if not self.calls(node, zip, enumerate, reversed):
            return self.value(node)
        assert isinstance(node, ast.Call)
        operands = [*map(self._iterable, node.args)]
        for keyword in node.keywords:
            operands += Symbol(f":{keyword.arg}", span), self.value(keyword.value)
        return call(span, self.meaning(node.func, called=True).__name__, *operands)  # type: ignore[attr-defined]

    def serial_loop(self, node: ast.For, body: Sequence[Form]) -> Form:
        span, rows = self.source.span(node), list[Form]()
        if isinstance(node.target, ast.Tuple | ast.List) or not self.calls(
            node.iter, range, prange
        ):
            return self._element_loop(node, body)
        index, (start, stop, step) = self.target(node.target), self._bounds(node.iter, rows)
        if (start, step) == (Number(0), Number(1)):
            return within(rows, call(span, "dotimes", List((index, _wide(stop)), span), *body))
        above, below = call(span, ">=", index, stop), call(span, "<=", index, stop)
        if isinstance(step, Number):
            ending = above if step.value > 0 else below
        else:
            ending = call(span, "if", call(span, ">", step, 0), above, below)
        before: list[Form] = []
        if not (isinstance(step, Number) and abs(step.value) == 1):
            if any(isinstance(x, _EXITS) for x in ast.walk(node)):  # it may never get to its stop
                body = [call(span, "%check-counter", start, stop, step, index), *body]
            else:
                before.append(call(span, "%check-counter", start, stop, step))
        row = List((index, _wide(start), call(span, "+", index, step)), span)
        loop = call(span, "do", List((row,), span), List((ending,), span), *body)
        return within(rows, call(span, "progn", *before, loop) if before else loop)

    def _element_loop(self, node: ast.For, body: Sequence[Form]) -> Form:
        span, pattern = self.source.span(node), self._pattern(node.target)
        if isinstance(pattern, List):
            item = self.temporary("item", pattern.span)
            pattern, body = item, [call(pattern.span, "destructuring-bind", pattern, item, *body)]
        if isinstance(node.target, ast.Tuple | ast.List) and self.calls(node.iter, prange):
            values: Form = call(span, "np.ndindex", self._shape(node.target, node.iter))
        else:
            values = self._iterable(node.iter)
        return call(span, "for-each", List((pattern, values), span), *body)

    def _pattern(self, node: ast.expr) -> Form:
        if isinstance(node, ast.Tuple | ast.List):
            return List(map(self._pattern, node.elts), self.source.span(node))
        return self.target(node)

    def call(self, node: ast.Call) -> Form:
        span = self.source.span(node)
        if isinstance(callee := self.meaning(node.func, called=True), numba_names.Function):
            return callee.lower(self, node)
        match node.args:
            case [ast.GeneratorExp() as generator] if not node.keywords:
                for function, name in _REDUCERS:
                    if self.calls(node, function):
                        lower = self.test if name in ("or", "and") else self.value
                        return self._reduction(Named(name, True).form(span), generator, lower, [])
            case [combine, ast.GeneratorExp() as generator, *initial] if len(initial) < 2:
                if self.calls(node, Named("preduce", True)) and not node.keywords:
                    first = self.values(initial)
                    named = self.resolver.function(self.meaning(combine))
                    function = named.form(span) if named else self.value(combine)
                    return self._reduction(function, generator, self.value, first)
        return numpy_calls.lower_call(self, node) or super().call(node)

    def _reduction(
        self,
        combine: Form,
        node: ast.GeneratorExp,
        lower: Callable[[ast.expr], Form],
        initial: list[Form],
    ) -> Form:
        span, indices = self.source.span(node), set[str]()
        for clause in node.generators:
            depends = indices & names(clause.iter, ast.Load).keys()
            if clause.ifs or depends or not self.calls(clause.iter, prange):
                message = "a generator runs over independent cu.prange loops, with no if"
                raise self.source.error(message, node, "write a for loop instead")
            indices.update(names(clause.target, ast.Store))
        made = self.ranges([(clause.target, clause.iter) for clause in node.generators])
        outer, self.variables = self.variables, self.variables | indices
        body = made.body([lower(node.elt)])
        self.variables = outer
        last: list[Form | str] = [":initial", *initial] if initial else []
        rows = List(made.rows, span)
        return within(made.before, call(span, "preduce", combine, rows, *body, *last))


def _wide(bound: Form) -> Form:
    """A loop's index is a long, as near as the language comes to Python's int."""
    return bound if head_of(bound) in ("%bound", "%extents") else call(bound.span, "%bound", bound)
