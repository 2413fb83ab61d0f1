"""The evaluator's forms for binding, functions and control."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from clcuda.lang.frontend.macros.evaluator import (
    Environment,
    Evaluator,
    Exit,
    Procedure,
    builtin,
    elements,
    eql,
    integer,
    special_form,
)
from clcuda.lang.frontend.macros.lambda_lists import bind
from clcuda.lang.frontend.syntax.forms import (
    READ_EVAL,
    Form,
    List,
    Symbol,
    gensym,
    head_of,
    is_nil,
    is_symbol,
)
from clcuda.lang.frontend.syntax.matching import arguments, name_of, parts
from clcuda.lang.frontend.syntax.printer import brief


def _closure(
    ev: Evaluator, name: str, pattern: Form, body: Sequence[Form], env: Environment
) -> Procedure:
    def run(values: Sequence[Form]) -> Form:
        def enter(inner: Environment) -> Form:
            inner.caller = ev.active
            bind(ev, pattern, List(values, ev.here), inner, name)
            return ev.progn(body, inner)

        return ev.block(name, env, enter)

    parts(pattern, "a lambda list")
    return Procedure(run, ev.here)


@special_form("quote")
def _quote(ev: Evaluator, form: List, env: Environment) -> Form:
    return ev.quote(arguments(form, "form", 1, 1)[0])


@special_form("function")
def _function(ev: Evaluator, form: List, env: Environment) -> Form:
    return ev.function(arguments(form, "name", 1, 1)[0], env)


@special_form("lambda")
def _lambda(ev: Evaluator, form: List, env: Environment) -> Form:
    pattern, *body = arguments(form, "lambda-list form...", 1)
    return _closure(ev, "lambda", pattern, body, env)


@special_form("%named-lambda")
def _named_lambda(ev: Evaluator, form: List, env: Environment) -> Form:
    name, pattern, *body = arguments(form, "name lambda-list form...", 2)
    return _closure(ev, brief(name, 200), pattern, body, env)


@special_form("flet labels")
def _flet(ev: Evaluator, form: List, env: Environment) -> Form:
    definitions, *body = arguments(form, "((name lambda-list form...)...) form...", 1)
    inner = Environment(env)
    for definition in parts(definitions, "a list of functions"):
        name, pattern, *forms = parts(definition, "(name lambda-list form...)", 2)
        key, scope = name_of(name, "a function").key, inner if head_of(form) == "labels" else env
        inner.bindings["#'" + key] = _closure(ev, key, pattern, forms, scope)
    return ev.progn(body, inner)


@special_form(f"progn locally {READ_EVAL}")
def _progn(ev: Evaluator, form: List, env: Environment) -> Form:
    return ev.progn(form.items[1:], env)


@special_form("declare")
def _declare(ev: Evaluator, form: List, env: Environment) -> Form:
    return ev.nil


@special_form("the")
def _the(ev: Evaluator, form: List, env: Environment) -> Form:
    return ev.evaluate(arguments(form, "type form", 2, 2)[1], env)


@special_form("prog1")
def _prog1(ev: Evaluator, form: List, env: Environment) -> Form:
    first = ev.evaluate(arguments(form, "first form...", 1)[0], env)
    ev.progn(form.items[2:], env)
    return first


@special_form("if")
def _if(ev: Evaluator, form: List, env: Environment) -> Form:
    test, then, *otherwise = arguments(form, "test then [else]", 2, 3)
    return ev.evaluate(then, env) if ev.holds(test, env) else ev.progn(otherwise, env)


@special_form("when unless")
def _when(ev: Evaluator, form: List, env: Environment) -> Form:
    test, *body = arguments(form, "test form...", 1)
    return ev.progn(body, env) if ev.holds(test, env) == (head_of(form) == "when") else ev.nil


@special_form("and or")
def _logic(ev: Evaluator, form: List, env: Environment) -> Form:
    is_and = head_of(form) == "and"
    value = ev.lisp(is_and)
    for item in form.items[1:]:
        if is_nil(value := ev.evaluate(item, env)) == is_and:
            break
    return value


@special_form("cond")
def _cond(ev: Evaluator, form: List, env: Environment) -> Form:
    for clause in form.items[1:]:
        test, *body = parts(clause, "(test form...)", 1)
        if not is_nil(value := ev.evaluate(test, env)):
            return ev.progn(body, env) if body else value
    return ev.nil


def first_clause(
    ev: Evaluator, form: List, env: Environment, label: str, matches: Callable[[Form, Form], bool]
) -> Form:
    """`case` and its kin: runs the first clause whose `label` matches the value."""
    subject, *clauses = arguments(form, f"value ({label} form...)...", 1)
    value = ev.evaluate(subject, env)
    for clause in clauses:
        keys, *body = parts(clause, f"({label} form...)", 1)
        if matches(value, keys):
            return ev.progn(body, env)
    if head_of(form) in ("ecase", "etypecase"):
        raise ev.error(f"{brief(value)} matches no clause of {head_of(form)}", form)
    return ev.nil


@special_form("case ecase")
def _case(ev: Evaluator, form: List, env: Environment) -> Form:
    def matches(value: Form, keys: Form) -> bool:
        listed = elements(keys) if isinstance(keys, List) or is_nil(keys) else (keys,)
        ev.charge(len(listed))
        return is_symbol(keys, "t", "otherwise") or any([eql(value, key) for key in listed])

    return first_clause(ev, form, env, "keys", matches)


def _bind_all(
    ev: Evaluator, bindings: Form, env: Environment, in_turn: bool, most: int
) -> Environment:
    inner = Environment(env)
    for binding in parts(bindings, "a list of bindings"):
        is_bare = not isinstance(binding, List)
        row = [binding] if is_bare else parts(binding, "(variable value)", 1, most)
        key, value = name_of(row[0]).key, ev.progn(row[1:2], inner if in_turn else env)
        if key in inner.bindings:  # a closure may hold the earlier variable of this name
            inner = Environment(inner)
        inner.bindings[key] = value
    return inner


@special_form("let let*")
def _let(ev: Evaluator, form: List, env: Environment) -> Form:
    bindings, *body = arguments(form, "((variable value)...) form...", 1)
    return ev.progn(body, _bind_all(ev, bindings, env, head_of(form) == "let*", 2))


@special_form("destructuring-bind")
def _destructuring_bind(ev: Evaluator, form: List, env: Environment) -> Form:
    pattern, value, *body = arguments(form, "lambda-list value form...", 2)
    bind(ev, pattern, ev.evaluate(value, env), inner := Environment(env), "destructuring-bind")
    return ev.progn(body, inner)


def _all_values(ev: Evaluator, form: Form, env: Environment) -> list[Form]:
    first = ev.evaluate(form, env)
    return [first, *ev.extra_values[1]] if ev.extra_values[0] is first else [first]


@special_form("multiple-value-bind")
def _multiple_value_bind(ev: Evaluator, form: List, env: Environment) -> Form:
    names, source, *body = arguments(form, "(variable...) form form...", 2)
    values, inner = iter(_all_values(ev, source, env)), Environment(env)
    for name in parts(names, "a list of variables"):
        inner.bindings[name_of(name).key] = next(values, ev.nil)
    return ev.progn(body, inner)


@special_form("multiple-value-list")
def _multiple_value_list(ev: Evaluator, form: List, env: Environment) -> Form:
    return ev.lisp(_all_values(ev, arguments(form, "form", 1, 1)[0], env))


@builtin("values")
def _values(ev: Evaluator, *values: Form) -> Form:
    ev.extra_values = values[0] if values else ev.nil, values[1:]
    return ev.extra_values[0]


@special_form("block")
def _block(ev: Evaluator, form: List, env: Environment) -> Form:
    name, *body = arguments(form, "name form...", 1)
    return ev.block(brief(name, 200), env, lambda inner: ev.progn(body, inner))


@special_form("return return-from")
def _return(ev: Evaluator, form: List, env: Environment) -> Form:
    named = int(head_of(form) == "return-from")
    given = arguments(form, "name [value]" if named else "[value]", named, named + 1)
    key = f"block {brief(given[0], 200) if named else 'nil'}"
    if (holder := env.holder(key)) is None:
        raise ev.error(f"there is no {key} to return from", form, "kernel code needs a backquote")
    raise Exit(holder[key], ev.progn(given[named:], env))


@special_form("dolist dotimes")
def _iterate(ev: Evaluator, form: List, env: Environment) -> Form:
    header, *body = arguments(form, "(variable value [result]) form...", 1)
    name, source, *result = parts(header, "(variable value [result])", 2, 3)

    def run(inner: Environment) -> Form:
        value, key, counts = ev.evaluate(source, env), name_of(name).key, head_of(form) == "dotimes"
        for item in range(integer(value)) if counts else elements(value):
            ev.charge()
            inner.bindings[key] = ev.lisp(item)
            ev.progn(body, inner)
        inner.bindings[key] = value if counts else ev.nil
        return ev.progn(result, inner)

    return ev.block("nil", env, run)


@special_form("do do*")
def _do(ev: Evaluator, form: List, env: Environment) -> Form:
    bindings, ending, *body = arguments(form, "((variable first next)...) (test) form...", 2)
    test, *result = parts(ending, "(end-test result...)", 1)
    in_turn = head_of(form) == "do*"

    def run(outer: Environment) -> Form:
        inner = _bind_all(ev, bindings, outer, in_turn, 3)
        steps = [row for row in elements(bindings) if isinstance(row, List) and len(row) == 3]
        while not ev.holds(test, inner):
            ev.progn(body, inner)
            following = inner.bindings if in_turn else {}
            for name, _, step in steps:
                following[name_of(name).key] = ev.evaluate(step, inner)
            inner.bindings.update(following)
        return ev.progn(result, inner)

    return ev.block("nil", env, run)


def _named_pairs(form: List) -> list[tuple[Symbol, Form]]:
    listed = parts(arguments(form, "(name...) form...", 1)[0], "a list of names")
    rows = [parts(x, "(name form)", 2, 2) if isinstance(x, List) else (x, x) for x in listed]
    return [(name_of(name), source) for name, source in rows]


@special_form("with-gensyms with-unique-names")
def _with_gensyms(ev: Evaluator, form: List, env: Environment) -> Form:
    inner = Environment(env)
    inner.bindings = {name.key: gensym(name.name, ev.here) for name, _ in _named_pairs(form)}
    return ev.progn(form.items[2:], inner)


@special_form("once-only")
def _once_only(ev: Evaluator, form: List, env: Environment) -> Form:
    inner, bindings = Environment(env), []
    for name, source in _named_pairs(form):
        inner.bindings[name.key] = gensym(name.name, ev.here)
        bindings.append(ev.lisp([inner.bindings[name.key], ev.evaluate(source, env)]))
    return ev.lisp([ev.quote(Symbol("let")), ev.lisp(bindings), ev.progn(form.items[2:], inner)])


@builtin("funcall")
def _funcall(ev: Evaluator, function: Form, *values: Form) -> Form:
    return ev.call(function, values)


@builtin("apply")
def _apply(ev: Evaluator, function: Form, first: Form, *rest: Form) -> Form:
    *leading, last = first, *rest
    ev.charge(len(elements(last)))
    return ev.call(function, [*leading, *elements(last)])


@builtin("identity")
def _identity(ev: Evaluator, value: Form) -> Form:
    return value


@builtin("constantly")
def _constantly(ev: Evaluator, value: Form) -> Form:
    return Procedure(lambda _: value, ev.here)


@builtin("complement")
def _complement(ev: Evaluator, function: Form) -> Form:
    return Procedure(lambda values: ev.lisp(is_nil(ev.call(function, values))), ev.here)


@builtin("curry")
def _curry(ev: Evaluator, function: Form, *leading: Form) -> Form:
    return Procedure(lambda values: ev.call(function, [*leading, *values]), ev.here)
