"""Lowers a Python function to a `defkernel` form."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.python.calls import Calls
from clcuda.lang.frontend.python.expressions import DYNAMIC, within
from clcuda.lang.frontend.python.generators import own_prange
from clcuda.lang.frontend.python.liveness import Liveness, Repeated, names, optional_variables
from clcuda.lang.frontend.python.loops import PTILES
from clcuda.lang.frontend.python.nested import NestedFunction, own_variables, parameters_of, placed
from clcuda.lang.frontend.python.numba_names import by_position
from clcuda.lang.frontend.python.resolution import (
    Named,
    Resolver,
    TypeName,
    call,
    lisp_name,
    prange,
)
from clcuda.lang.frontend.python.source import FunctionSource
from clcuda.lang.frontend.syntax.forms import Form, List, String, Symbol, head_of
from clcuda.lang.frontend.syntax.signatures import AUTO, CONST

_MEMORY = {
    Named("shared-array", True): "with-shared-memory",
    Named("local-array", True): "with-local-memory",
}


def lower(source: FunctionSource, resolver: Resolver, declarations: Sequence[Form]) -> List:
    # A mention of the type `real` would change the precision of the function's Python floats.
    hidden = frozenset({"t", "nil", "real", "real2", "real3", "real4"})
    while True:
        function = _Function(source, resolver, hidden, declarations)
        form = function.definition()
        if not (clashes := function.free_symbols & function.variables - hidden):
            return form
        hidden |= clashes


def refusal(error: CompileError) -> List:
    """A form that raises `error` if the type checker reaches it."""
    return call(error.span, "%refuse", String(error.message), String(error.hint))


def _gives_value(node: ast.AST) -> bool:
    match node:
        case ast.Return(value=None | ast.Constant(value=None)):
            return False
    return isinstance(node, ast.Return | ast.Yield | ast.YieldFrom)


def _separate_updates(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    """The pairs in `a, b = min(a, x), max(b, x)`, where each value reads only its own variable."""
    if not (isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)):
        return []
    own = [x.id for x in target.elts if isinstance(x, ast.Name)]
    read = [names(x, ast.Load).keys() & own for x in value.elts]
    is_plain = len({*own}) == len(target.elts) and ast.Starred not in map(type, value.elts)
    is_separate = is_plain and read == [{name} for name in own]
    return [*zip(target.elts, value.elts, strict=True)] if is_separate else []


def _only_updates(statement: ast.stmt, name: str) -> bool:
    """Whether every store to the variable is by `+=` or its kin."""
    nodes = list(ast.walk(statement))
    updated = [x.target for x in nodes if isinstance(x, ast.AugAssign)]
    stores = [x for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]
    return all(x in updated for x in stores if x.id == name)


class _Function(Calls):
    def __init__(
        self,
        source: FunctionSource,
        resolver: Resolver,
        hidden: frozenset[str],
        declarations: Sequence[Form],
    ) -> None:
        super().__init__(source, resolver, hidden)
        self._declarations = declarations
        self._live = Liveness(())
        self._constants: set[str] = set()  # the parameters that are cu.Const
        self._annotations: dict[str, Form] = {}
        self._storage: set[str] = set()  # the names of shared and local arrays
        self._parallel = False  # whether a parallel loop is being lowered

    def definition(self) -> List:
        tree, span = self.source.tree, self.source.span(self.source.tree)
        nodes = [node for statement in tree.body for node in ast.walk(statement)]
        with self.blaming(tree.returns or tree):
            result = self.resolver.parameter_type("return")
        if result is None:
            result = TypeName(AUTO if any(map(_gives_value, nodes)) else "void")
        types: dict[str, TypeName] = {}
        for arg in parameters_of(tree):
            with self.blaming(arg):
                types[arg.arg] = self.resolver.parameter_type(arg.arg) or TypeName(AUTO)
        self.is_generic = any(
            x.name in (AUTO, CONST) or x.is_object for x in (result, *types.values())
        )
        self._constants = {name for name, type_ in types.items() if type_.name == CONST}
        parameters = self._parameters(
            types, lambda name, node: self.compile_time(self.resolver.default(name), node)
        )
        items = [self._declaration(item) for item in self._declarations]
        head = [call(span, "declare", *items)] if items else []
        signature = List((result.form(span), parameters), span)
        return call(span, "defkernel", lisp_name(tree.name), signature, *head, self._code())

    def _code(self) -> Form:
        tree, parameters = self.source.tree, [arg.arg for arg in parameters_of(self.source.tree)]
        optional = optional_variables(tree.body, {*parameters}, self._constants)
        self._live = Liveness(tree.body, optional if self.is_generic else {})
        self._survey()
        documented = ast.get_docstring(tree) is not None
        local = [name for name in self._live.assigned(tree.body) if name not in parameters]
        body = self._scope(local, tree.body[documented:])
        for name, read in self._live.at_entry.items():
            if name in own_variables(tree) and name not in parameters:
                hint = "give it a value on every path that leads here"
                raise self.source.error(f"{name} may be read before it is assigned", read, hint)
        span = self.source.span(tree)
        rules = [call(span, "%numpy-rules")] if self.resolver.spells_vectors else []
        return call(span, "%python", *rules, *body)

    def nested(self, node: NestedFunction) -> Form:
        span, rows = self.source.span(node), list[Form]()
        inner = _Function(self.source.within(node.definition), self.resolver, self.hidden, ())
        inner.variables |= self.variables
        inner.free_symbols, inner._serials = self.free_symbols, self._serials
        parameters = inner._parameters({}, lambda name, x: self.held(name, self.value(x), rows))
        name = String(node.definition.name, span)
        return within(rows, call(span, "lambda", parameters, name, inner._code()))

    def _declaration(self, item: Form) -> Form:
        span = self.source.span(self.source.tree)
        assert isinstance(item, List)
        named = head_of(item) in ("restrict", "allow-races")
        operands = [x.name if isinstance(x, Symbol) else x.value for x in item[1:]]
        operands = [self.variable(x, span) if named else x for x in operands]
        return call(span, head_of(item), *operands)

    def _parameters(
        self, types: dict[str, TypeName], default: Callable[[str, ast.expr], Form]
    ) -> List:
        args, span = self.source.tree.args, self.source.span(self.source.tree)
        if args.kwarg:
            raise self.source.error("a ** parameter is not supported in a kernel", args.kwarg)
        places = [*args.posonlyargs, *args.args]
        defaults = dict(zip(places[::-1], args.defaults[::-1], strict=False))
        defaults |= {arg: x for arg, x in zip(args.kwonlyargs, args.kw_defaults, strict=True) if x}
        rows: list[Form] = []
        for arg in parameters_of(self.source.tree):
            at = self.source.span(arg)
            if arg is args.vararg or args.kwonlyargs[:1] == [arg]:
                rows.append(Symbol("&rest" if arg is args.vararg else "&key", at))
            type_ = TypeName(AUTO) if arg is args.vararg else types.get(arg.arg, TypeName(AUTO))
            given = [default(arg.arg, defaults[arg])] if arg in defaults else []
            rows.append(List((self.variable(arg.arg, at), type_.form(at), *given), at))
        return List(rows, span)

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
                case NestedFunction():
                    self._refuse_later_stores(node, nodes)
                case ast.For():
                    for name in names(node.target, ast.Store):
                        self._refuse_lost_field(name, list(ast.walk(node)))

    def _refuse_later_stores(self, function: NestedFunction, nodes: list[ast.AST]) -> None:
        """A closure is tied to the variables as they stand when it is made."""
        captured, start = {x.id for x in function.captured}, self.source.span(function).start
        stores = [x for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]
        for node in stores:
            if node.id in captured and self.source.span(node).start >= start:
                name = function.definition.name
                message = f"{node.id} is assigned after {name}, which reads it, is defined"
                raise self.source.error(message, node, f"make it a parameter of {name}")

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
                case _ if any(isinstance(x, ast.If) for x in body[:position]):
                    forms += self._arm([node])  # a constant test may have returned before it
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
            case ast.Expr(value=ast.Yield(value=item)):
                return call(span, "yield", *self.values([item] if item else []))
            case ast.Expr(value=ast.YieldFrom(value=source)):
                each = self.temporary("item", span)
                header = List((each, self.value(source)), span)
                return call(span, "for-each", header, call(span, "yield", each))
            case ast.Expr():
                return self.value(node.value)
            case ast.Raise(exc=ast.expr() as error):
                return call(span, "assert", "nil", String(self._raised(error), span))
            case ast.Assign():
                return self._assignment(node, node.targets, node.value)
            case ast.AnnAssign(value=ast.expr() as value):
                return self._assignment(node, [node.target], value)
            case ast.AugAssign():
                operands = self._place(node.target), self.value(node.value)
                return call(span, "%update", f":{self.operator(node, node.op)}", *operands)
            case ast.If(orelse=[]):
                return call(span, "when", self.test(node.test), *self._arm(node.body))
            case ast.If():
                test = self.test(node.test)
                arms = [call(span, "progn", *self._arm(x)) for x in (node.body, node.orelse)]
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

    def _raised(self, error: ast.expr) -> str:
        match error:
            case ast.Call(args=[ast.Constant(value=str() as text)]):
                return f"{ast.unparse(error.func)}: {text}"
        return ast.unparse(error)

    def _arm(self, body: Sequence[ast.stmt]) -> list[Form]:
        state = self._parallel, self.variables
        try:
            return self._block(body)
        except CompileError as error:
            if not self.is_generic:
                raise
            self._parallel, self.variables = state
            return [refusal(error)]

    def _body(self, loop: Repeated) -> list[Form]:
        indices = names(loop.target, ast.Store) if isinstance(loop, ast.For) else ()
        return self._scope([x for x in self._live.own(loop) if x not in indices], loop.body)

    def _with(self, node: ast.With) -> Form:
        """`with macro(operand): body` is `(macro operand body...)`."""
        header = node.items[0].context_expr
        if all(map(self._ignores_float_errors, node.items)):
            return call(self.source.span(node), "progn", *self._body(node))
        callee = self.meaning(header.func, True) if isinstance(header, ast.Call) else None
        if len(node.items) > 1 or node.items[0].optional_vars or not isinstance(callee, Named):
            raise self.source.error("with is supported only to give one macro its body", node)
        form = self.value(header)
        assert isinstance(form, List)
        return List((*form.items, *self._body(node)), self.source.span(node))

    def _ignores_float_errors(self, item: ast.withitem) -> bool:
        """Whether it is `np.errstate(kind="ignore")`, which asks for what a kernel always does."""
        match item:
            case ast.withitem(ast.Call(ast.Attribute(attr="errstate") as named, [], modes), None):
                is_numpys = getattr(self.static(named), "__module__", "").startswith("numpy")
                return is_numpys and all(self.static(x.value) == "ignore" for x in modes)
        return False

    def _for(self, node: ast.For) -> Form:
        form = self._plain_for(node)
        if not (self.is_generic and (own := own_prange(self, node.iter))):
            return form
        outer, self._parallel = self._parallel, True
        loop = self.serial_loop(
            placed(ast.For(node.target, own[1], [], []), node), self._body(node)
        )
        self._parallel = outer
        return call(form.span, "%if-prange-method", self.value(own[0]), loop, form)

    def _plain_for(self, node: ast.For) -> Form:
        nest = [node]
        indices = self._indices(node)
        if self._parallel or not self.calls(node.iter, prange, PTILES):
            return self.serial_loop(node, self._body(node))
        while len(nest[-1].body) == 1 and isinstance(inner := nest[-1].body[0], ast.For):
            varying = {*indices, *names(inner, ast.Store)} & names(inner.iter, ast.Load).keys()
            fits = self.calls(inner.iter, prange, PTILES) and self.is_plain(inner.iter)
            if varying or inner.orelse or not fits:
                break
            nest.append(inner)
            indices += self._indices(inner)
        form = self._parallel_nest(nest)
        for depth in range(len(nest) - 1, 0, -1):  # a struct's own loop cannot join the nest
            if self.is_generic and (own := own_prange(self, nest[depth].iter)):
                arms = self._parallel_nest(nest[:depth]), form
                form = call(form.span, "%if-prange-method", self.value(own[0]), *arms)
        return form

    def _parallel_nest(self, nest: list[ast.For]) -> Form:
        span, made = self.source.span(nest[0]), self.ranges([(x.target, x.iter) for x in nest])
        self._parallel = True
        body = made.body(self._body(nest[-1]))
        self._parallel = False
        return within(made.before, call(span, "pfor", List(made.rows, span), *body))

    def _indices(self, node: ast.For) -> list[str]:
        indices = list(names(node.target, ast.Store))
        has_items = not self.calls(node.iter, range, prange)  # as in `for row in a: row *= 2`
        for name in indices:
            if read := self._live.after[node].get(name):
                message = f"the loop variable {name} is used after its loop"
                raise self.source.error(message, read, "copy it to another variable in the loop")
            for statement in node.body:
                if (store := names(statement, ast.Store).get(name)) and not (
                    has_items and _only_updates(statement, name)
                ):
                    raise self.source.error(f"the loop variable {name} cannot be assigned", store)
        return indices

    def _place(self, node: ast.expr) -> Form:
        if isinstance(node, ast.Tuple | ast.List):
            return call(self.source.span(node), "tuple", *map(self._place, node.elts))
        known = self.static(node)
        if known is not DYNAMIC and not isinstance(known, Named):
            message = f"a kernel cannot assign {ast.unparse(node)}, which it captures as a constant"
            raise self.source.error(message, node, "pass an array as an argument")
        return self.value(node)

    def _assignment(self, node: ast.stmt, targets: list[ast.expr], value: ast.expr) -> Form:
        span = self.source.span(node)
        if len(targets) > 1:
            return call(span, "%assign-all", self.value(value), *map(self._place, targets))
        if self._parallel and (updates := _separate_updates(targets[0], value)):
            return call(span, "progn", *[call(span, "%assign", *self._pairs(*x)) for x in updates])
        return call(span, "%assign", *self._pairs(targets[0], value))

    def _pairs(self, target: ast.expr, value: ast.expr) -> list[Form]:
        """Places, each followed by its value."""
        if not isinstance(target, ast.Tuple | ast.List):
            return [self._place(target), self._reduced(target, value) or self.value(value)]
        items = value.elts if isinstance(value, ast.Tuple) else []
        if items and len(items) == len(target.elts) and ast.Starred not in map(type, items):
            pairs = zip(target.elts, items, strict=True)
            return [form for pair in pairs for form in self._pairs(*pair)]
        known = self.static(value)
        whole = self.compile_time(known, value) if isinstance(known, tuple) else self.value(value)
        return [self._place(target), whole]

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
