"""Lowers a Python function to a `defkernel` form."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from clcuda.lang.frontend.python.expressions import DYNAMIC, within
from clcuda.lang.frontend.python.liveness import Liveness, Repeated, names
from clcuda.lang.frontend.python.loops import Loops
from clcuda.lang.frontend.python.numba_names import by_position
from clcuda.lang.frontend.python.resolution import Named, Resolver, call, lisp_name, prange
from clcuda.lang.frontend.python.source import FunctionSource
from clcuda.lang.frontend.syntax.forms import Form, List, String, Symbol, head_of

_MEMORY = {
    Named("shared-array", True): "with-shared-memory",
    Named("local-array", True): "with-local-memory",
}


def lower(source: FunctionSource, resolver: Resolver, declarations: Sequence[Form]) -> List:
    hidden = frozenset({"t", "nil"})
    while True:
        function = _Function(source, resolver, hidden, declarations)
        form = function.definition()
        if not (clashes := function.free_symbols & function.variables - hidden):
            return form
        hidden |= clashes


class _Function(Loops):
    def __init__(
        self,
        source: FunctionSource,
        resolver: Resolver,
        hidden: frozenset[str],
        declarations: Sequence[Form],
    ) -> None:
        super().__init__(source, resolver, hidden)
        self._declarations = declarations
        self._live = Liveness(source.tree.body)
        self._annotations: dict[str, Form] = {}
        self._storage: set[str] = set()  # the names of shared and local arrays
        self._parallel = False  # whether a parallel loop is being lowered

    def definition(self) -> List:
        tree, span = self.source.tree, self.source.span(self.source.tree)
        parameters = self._parameters()
        self._survey()
        documented = ast.get_docstring(tree) is not None
        local = [name for name in self._live.assigned(tree.body) if name not in parameters]
        body = self._scope(local, tree.body[documented:])
        for name, read in self._live.at_entry.items():
            if name in self.variables and name not in parameters:
                hint = "give it a value on every path that leads here"
                raise self.source.error(f"{name} may be read before it is assigned", read, hint)
        with self.blaming(tree.returns or tree):
            result = self.resolver.parameter_type("return").form(span)
        items = [self._declaration(item) for item in self._declarations]
        head = [call(span, "declare", *items)] if items else []
        signature = List((result, List(parameters.values(), span)), span)
        code = call(span, "%python", *body)
        return call(span, "defkernel", lisp_name(tree.name), signature, *head, code)

    def _declaration(self, item: Form) -> Form:
        span = self.source.span(self.source.tree)
        assert isinstance(item, List)
        named = head_of(item) in ("restrict", "allow-races")
        operands = [x.name if isinstance(x, Symbol) else x.value for x in item[1:]]
        operands = [self.variable(x, span) if named else x for x in operands]
        return call(span, head_of(item), *operands)

    def _parameters(self) -> dict[str, Form]:
        args = self.source.tree.args
        for what, found in (
            ("a * parameter", [args.vararg]),
            ("a ** parameter", [args.kwarg]),
            ("a keyword-only parameter", args.kwonlyargs),
            ("a default value", args.defaults),
        ):
            if found and found[0]:
                raise self.source.error(f"{what} is not supported in a kernel", found[0])
        parameters: dict[str, Form] = {}
        for arg in (*args.posonlyargs, *args.args):
            span = self.source.span(arg)
            with self.blaming(arg):
                type_ = self.resolver.parameter_type(arg.arg).form(span)
            parameters[arg.arg] = List((self.variable(arg.arg, span), type_), span)
        return parameters

    def _survey(self) -> None:
        """Notes what holds for a variable throughout the function."""
        nodes = [node for statement in self.source.tree.body for node in ast.walk(statement)]
        stores = [x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]
        for node in nodes:
            match node:
                case ast.AnnAssign(target=ast.Name(id=name)):
                    type_ = self.type(node.annotation)
                    if self._annotations.setdefault(name, type_) != type_:
                        raise self.source.error(f"{name} is annotated with two types", node)
                case ast.Assign(targets=[ast.Name(id=name)]) if self.calls(node.value, *_MEMORY):
                    self._storage.add(name)
                    if stores.count(name) > 1:
                        raise self.source.error(f"the array {name} cannot be assigned again", node)
                case ast.Assign(targets=[ast.Name(id=name)], value=ast.Subscript()):
                    self._refuse_lost_field(name, nodes)
                case ast.For():
                    for name in names(node.target, ast.Store):
                        self._refuse_lost_field(name, list(ast.walk(node)))

    def _refuse_lost_field(self, name: str, nodes: list[ast.AST]) -> None:
        """In NumPy a record is a view of its array; here it is a copy."""
        uses = [x for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load)]
        uses = [use for use in uses if use.id == name]
        fields = [x for x in nodes if isinstance(x, ast.Attribute) and x.value in uses]
        changed = [field for field in fields if isinstance(field.ctx, ast.Store)]
        if changed and len(fields) == len(uses):
            message = f"{name} is a copy of an element, so this would not change the array"
            hint = f"assign the element's own field, or store {name} back"
            raise self.source.error(message, changed[0], hint)

    def _scope(self, local: Sequence[str], body: Sequence[ast.stmt]) -> list[Form]:
        span, forms = self.source.span(body[0] if body else self.source.tree), self._block(body)
        rows = []
        for name in [name for name in local if name not in self._storage]:
            annotation = [self._annotations[name]] if name in self._annotations else []
            rows.append(List((self.variable(name, span), *annotation), span))
        return [call(span, "%locals", List(rows, span), *forms)] if rows else forms

    def _block(self, body: Sequence[ast.stmt]) -> list[Form]:
        forms: list[Form] = []
        for position, node in enumerate(body):
            match node:
                case ast.Assign(targets=[ast.Name(id=name)]) if name in self._storage:
                    return [*forms, self._memory(name, node, body[position + 1 :])]
                case ast.Pass() | ast.AnnAssign(value=None) | ast.Expr(value=ast.Constant()):
                    pass
                case _:
                    forms.append(self._statement(node))
        return forms

    def _memory(self, name: str, node: ast.Assign, rest: Sequence[ast.stmt]) -> Form:
        span, made = self.source.span(node), node.value
        assert isinstance(made, ast.Call)
        shape, element = by_position(self, made, "shape dtype")
        known = self.static(shape)
        sizes: list[Form] = [Symbol("*", span)]
        if isinstance(known, tuple):
            sizes = [self.constant(size, shape) for size in known]
        elif known is not None and known != 0:
            sizes = self.values(shape.elts if isinstance(shape, ast.Tuple) else [shape])
        row = List((self.variable(name, span), self.type(element), *sizes), span)
        head = next(head for callee, head in _MEMORY.items() if self.calls(made, callee))
        return call(span, head, List((row,), span), *self._block(rest))

    def _statement(self, node: ast.stmt) -> Form:
        span = self.source.span(node)
        match node:
            case ast.Expr():
                return self.value(node.value)
            case ast.Assign():
                return self._assignment(node, node.targets, node.value)
            case ast.AnnAssign(value=ast.expr() as value):
                return self._assignment(node, [node.target], value)
            case ast.AugAssign():
                operands = self._place(node.target), self.value(node.value)
                return call(span, "%update", f":{self.operator(node, node.op)}", *operands)
            case ast.If(orelse=[]):
                return call(span, "when", self.test(node.test), *self._block(node.body))
            case ast.If():
                test = self.test(node.test)
                arms = [call(span, "progn", *self._block(x)) for x in (node.body, node.orelse)]
                return call(span, "if", test, *arms)
            case ast.For(orelse=[_, *_]) | ast.While(orelse=[_, *_]):
                raise self.source.error("else after a loop is not supported in a kernel", node)
            case ast.While():
                return call(span, "while", self.test(node.test), *self._body(node))
            case ast.For():
                return self._for(node)
            case ast.With():
                return self._with(node)
            case ast.Break() | ast.Continue():
                return call(span, type(node).__name__.lower())
            case ast.Return(value=None | ast.Constant(value=None)):
                return call(span, "return")
            case ast.Return(value=ast.expr() as value):
                return call(span, "%return", self.value(value))
            case ast.Assert():
                text = ast.unparse(node.test) if node.msg is None else self.static(node.msg)
                if not isinstance(text, str):
                    raise self.source.error("the message of an assert must be a constant", node)
                return call(span, "assert", self.test(node.test), String(text, span))
        raise self.source.unsupported(node)

    def _body(self, loop: Repeated) -> list[Form]:
        return self._scope(self._live.own(loop), loop.body)

    def _with(self, node: ast.With) -> Form:
        """`with macro(operand): body` is `(macro operand body...)`."""
        header = node.items[0].context_expr
        callee = self.meaning(header.func, True) if isinstance(header, ast.Call) else None
        if len(node.items) > 1 or node.items[0].optional_vars or not isinstance(callee, Named):
            raise self.source.error("with is supported only to give one macro its body", node)
        form = self.value(header)
        assert isinstance(form, List)
        return List((*form.items, *self._body(node)), self.source.span(node))

    def _for(self, node: ast.For) -> Form:
        nest = [node]
        indices = self._indices(node)
        if self._parallel or not self.calls(node.iter, prange):
            return self.serial_loop(node, self._body(node))
        while len(nest[-1].body) == 1 and isinstance(inner := nest[-1].body[0], ast.For):
            varying = {*indices, *names(inner, ast.Store)} & names(inner.iter, ast.Load).keys()
            fits = self.calls(inner.iter, prange) and self.is_plain(inner.iter)
            if varying or inner.orelse or not fits:
                break
            nest.append(inner)
            indices += self._indices(inner)
        span, made = self.source.span(node), self.ranges([(x.target, x.iter) for x in nest])
        self._parallel = True
        body = made.body(self._body(nest[-1]))
        self._parallel = False
        return within(made.before, call(span, "pfor", List(made.rows, span), *body))

    def _indices(self, node: ast.For) -> list[str]:
        indices = list(names(node.target, ast.Store))
        for name in indices:
            if read := self._live.after[node].get(name):
                message = f"the loop variable {name} is used after its loop"
                raise self.source.error(message, read, "copy it to another variable in the loop")
            for statement in node.body:
                if store := names(statement, ast.Store).get(name):
                    raise self.source.error(f"the loop variable {name} cannot be assigned", store)
        return indices

    def _place(self, node: ast.expr) -> Form:
        known = self.static(node)
        if known is not DYNAMIC and not isinstance(known, Named):
            message = f"a kernel cannot assign {ast.unparse(node)}, which it captures as a constant"
            raise self.source.error(message, node, "pass an array as an argument")
        return self.value(node)

    def _assignment(self, node: ast.stmt, targets: list[ast.expr], value: ast.expr) -> Form:
        span = self.source.span(node)
        if len(targets) > 1:
            return call(span, "%assign-all", self.value(value), *map(self._place, targets))
        return call(span, "%assign", *self._pairs(targets[0], value))

    def _pairs(self, target: ast.expr, value: ast.expr) -> list[Form]:
        """Places, each followed by its value."""
        span = self.source.span(value)
        if not isinstance(target, ast.Tuple | ast.List):
            return [self._place(target), self._reduced(target, value) or self.value(value)]
        count, known = len(target.elts), self.static(value)
        if isinstance(value, ast.Tuple) and len(value.elts) == count:
            pairs = zip(target.elts, value.elts, strict=True)
            return [form for pair in pairs for form in self._pairs(*pair)]
        if isinstance(known, tuple) and len(known) == count:
            parts = [self.constant(self.resolver.meaning(part), value) for part in known]
        elif isinstance(value, ast.Attribute) and value.attr == "shape":
            parts = [call(span, "%shape", self.value(value.value), n, count) for n in range(count)]
        else:
            raise self.source.error(f"expected a tuple of {count} values, or a shape", value)
        return [x for pair in zip(map(self._place, target.elts), parts, strict=True) for x in pair]

    def _reduced(self, target: ast.expr, value: ast.expr) -> Form | None:
        """`m = max(m, x)` in parallel: Python's rule for a NaN depends on the order of passes."""
        if not self._parallel and "parallelize" not in map(head_of, self._declarations):
            return None
        match value:
            case ast.Call(args=[_, _, *_], keywords=[]) if self.calls(value, min, max):
                if ast.unparse(target) in map(ast.unparse, value.args):
                    head = "%fold-min" if self.calls(value, min) else "%fold-max"
                    return call(self.source.span(value), head, *self.values(value.args))
        return None
