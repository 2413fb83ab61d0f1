"""The evaluator's forms for binding, functions and control."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from clcuda.lang.frontend.macros.lambda_lists import bind
from clcuda.lang.frontend.macros.machine import (
    FUNCTIONS,
    SPECIAL_FORMS,
    Environment,
    Exit,
    Machine,
    Procedure,
    elements,
    eql,
    integer,
    register,
)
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
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.frontend.syntax.shapes import arguments, name_of, parts


def block(m: Machine, name: str, env: Environment, run: Callable[[Environment], Form]) -> Form:
    inner = Environment(env)
    tag = inner.bindings[f"block {name}"] = Form()
    try:
        return run(inner)
    except Exit as exit_:
        if exit_.tag is not tag:
            raise
        return exit_.value


def _closure(
    m: Machine, name: str, pattern: Form, body: Sequence[Form], env: Environment
) -> Procedure:
    def run(values: Sequence[Form]) -> Form:
        def enter(inner: Environment) -> Form:
            bind(m, pattern, List(values, m.here), inner, name)
            return m.progn(body, inner)

        return block(m, name, env, enter)

    parts(pattern, "a lambda list")
    return Procedure(run, m.here)


@register(SPECIAL_FORMS, "quote")
def _quote(m: Machine, form: List, env: Environment) -> Form:
    return m.quote(arguments(form, "form", 1, 1)[0])


@register(SPECIAL_FORMS, "function")
def _function(m: Machine, form: List, env: Environment) -> Form:
    return m.function(arguments(form, "name", 1, 1)[0], env)


@register(SPECIAL_FORMS, "lambda")
def _lambda(m: Machine, form: List, env: Environment) -> Form:
    pattern, *body = arguments(form, "lambda-list form...", 1)
    return _closure(m, "lambda", pattern, body, env)


@register(SPECIAL_FORMS, "%named-lambda")
def _named_lambda(m: Machine, form: List, env: Environment) -> Form:
    name, pattern, *body = arguments(form, "name lambda-list form...", 2)
    return _closure(m, brief(name, 200), pattern, body, env)


@register(SPECIAL_FORMS, "flet labels")
def _flet(m: Machine, form: List, env: Environment) -> Form:
    definitions, *body = arguments(form, "((name lambda-list form...)...) form...", 1)
    inner = Environment(env)
    for definition in parts(definitions, "a list of functions"):
        name, pattern, *forms = parts(definition, "(name lambda-list form...)", 2)
        key, scope = name_of(name, "a function").key, inner if head_of(form) == "labels" else env
        inner.bindings["#'" + key] = _closure(m, key, pattern, forms, scope)
    return m.progn(body, inner)


@register(SPECIAL_FORMS, f"progn locally {READ_EVAL}")
def _progn(m: Machine, form: List, env: Environment) -> Form:
    return m.progn(form.items[1:], env)


@register(SPECIAL_FORMS, "declare")
def _declare(m: Machine, form: List, env: Environment) -> Form:
    return m.nil


@register(SPECIAL_FORMS, "the")
def _the(m: Machine, form: List, env: Environment) -> Form:
    return m.evaluate(arguments(form, "type form", 2, 2)[1], env)


@register(SPECIAL_FORMS, "prog1")
def _prog1(m: Machine, form: List, env: Environment) -> Form:
    first = m.evaluate(arguments(form, "first form...", 1)[0], env)
    m.progn(form.items[2:], env)
    return first


@register(SPECIAL_FORMS, "if")
def _if(m: Machine, form: List, env: Environment) -> Form:
    test, then, *otherwise = arguments(form, "test then [else]", 2, 3)
    return m.evaluate(then, env) if m.holds(test, env) else m.progn(otherwise, env)


@register(SPECIAL_FORMS, "when unless")
def _when(m: Machine, form: List, env: Environment) -> Form:
    test, *body = arguments(form, "test form...", 1)
    return m.progn(body, env) if m.holds(test, env) == (head_of(form) == "when") else m.nil


@register(SPECIAL_FORMS, "and or")
def _logic(m: Machine, form: List, env: Environment) -> Form:
    is_and = head_of(form) == "and"
    value = m.lisp(is_and)
    for item in form.items[1:]:
        if is_nil(value := m.evaluate(item, env)) == is_and:
            break
    return value


@register(SPECIAL_FORMS, "cond")
def _cond(m: Machine, form: List, env: Environment) -> Form:
    for clause in form.items[1:]:
        test, *body = parts(clause, "(test form...)", 1)
        if not is_nil(value := m.evaluate(test, env)):
            return m.progn(body, env) if body else value
    return m.nil


@register(SPECIAL_FORMS, "case ecase")
def _case(m: Machine, form: List, env: Environment) -> Form:
    subject, *clauses = arguments(form, "value (keys form...)...", 1)
    value = m.evaluate(subject, env)
    for clause in clauses:
        keys, *body = parts(clause, "(keys form...)", 1)
        listed = elements(keys) if isinstance(keys, List) or is_nil(keys) else (keys,)
        m.charge(len(listed))
        if is_symbol(keys, "t", "otherwise") or any([eql(value, key) for key in listed]):
            return m.progn(body, env)
    if head_of(form) == "ecase":
        raise m.error(f"{brief(value)} matches no clause of ecase", form)
    return m.nil


def _bind_all(
    m: Machine, bindings: Form, env: Environment, in_turn: bool, most: int
) -> Environment:
    inner = Environment(env)
    for binding in parts(bindings, "a list of bindings"):
        row = (
            parts(binding, "(variable value)", 1, most) if isinstance(binding, List) else [binding]
        )
        key, value = name_of(row[0]).key, m.progn(row[1:2], inner if in_turn else env)
        if key in inner.bindings:  # a closure may hold the earlier variable of this name
            inner = Environment(inner)
        inner.bindings[key] = value
    return inner


@register(SPECIAL_FORMS, "let let*")
def _let(m: Machine, form: List, env: Environment) -> Form:
    bindings, *body = arguments(form, "((variable value)...) form...", 1)
    return m.progn(body, _bind_all(m, bindings, env, head_of(form) == "let*", 2))


@register(SPECIAL_FORMS, "destructuring-bind")
def _destructuring_bind(m: Machine, form: List, env: Environment) -> Form:
    pattern, value, *body = arguments(form, "lambda-list value form...", 2)
    bind(m, pattern, m.evaluate(value, env), inner := Environment(env), "destructuring-bind")
    return m.progn(body, inner)


def _all_values(m: Machine, form: Form, env: Environment) -> list[Form]:
    first = m.evaluate(form, env)
    return [first, *m.extra_values[1]] if m.extra_values[0] is first else [first]


@register(SPECIAL_FORMS, "multiple-value-bind")
def _multiple_value_bind(m: Machine, form: List, env: Environment) -> Form:
    names, source, *body = arguments(form, "(variable...) form form...", 2)
    values, inner = iter(_all_values(m, source, env)), Environment(env)
    for name in parts(names, "a list of variables"):
        inner.bindings[name_of(name).key] = next(values, m.nil)
    return m.progn(body, inner)


@register(SPECIAL_FORMS, "multiple-value-list")
def _multiple_value_list(m: Machine, form: List, env: Environment) -> Form:
    return m.lisp(_all_values(m, arguments(form, "form", 1, 1)[0], env))


@register(FUNCTIONS, "values")
def _values(m: Machine, *values: Form) -> Form:
    m.extra_values = values[0] if values else m.nil, values[1:]
    return m.extra_values[0]


@register(SPECIAL_FORMS, "block")
def _block(m: Machine, form: List, env: Environment) -> Form:
    name, *body = arguments(form, "name form...", 1)
    return block(m, brief(name, 200), env, lambda inner: m.progn(body, inner))


@register(SPECIAL_FORMS, "return return-from")
def _return(m: Machine, form: List, env: Environment) -> Form:
    named = int(head_of(form) == "return-from")
    given = arguments(form, "name [value]" if named else "[value]", named, named + 1)
    key = f"block {brief(given[0], 200) if named else 'nil'}"
    if (holder := env.holder(key)) is None:
        raise m.error(f"there is no {key} to return from", form, "kernel code needs a backquote")
    raise Exit(holder[key], m.progn(given[named:], env))


@register(SPECIAL_FORMS, "dolist dotimes")
def _iterate(m: Machine, form: List, env: Environment) -> Form:
    header, *body = arguments(form, "(variable value [result]) form...", 1)
    name, source, *result = parts(header, "(variable value [result])", 2, 3)

    def run(inner: Environment) -> Form:
        value, key, counts = m.evaluate(source, env), name_of(name).key, head_of(form) == "dotimes"
        for item in range(integer(value)) if counts else elements(value):
            m.charge()
            inner.bindings[key] = m.lisp(item)
            m.progn(body, inner)
        inner.bindings[key] = value if counts else m.nil
        return m.progn(result, inner)

    return block(m, "nil", env, run)


@register(SPECIAL_FORMS, "do do*")
def _do(m: Machine, form: List, env: Environment) -> Form:
    bindings, ending, *body = arguments(form, "((variable first next)...) (test) form...", 2)
    test, *result = parts(ending, "(end-test result...)", 1)
    in_turn = head_of(form) == "do*"

    def run(outer: Environment) -> Form:
        inner = _bind_all(m, bindings, outer, in_turn, 3)
        steps = [row for row in elements(bindings) if isinstance(row, List) and len(row) == 3]
        while not m.holds(test, inner):
            m.progn(body, inner)
            following = inner.bindings if in_turn else {}
            for name, _, step in steps:
                following[name_of(name).key] = m.evaluate(step, inner)
            inner.bindings.update(following)
        return m.progn(result, inner)

    return block(m, "nil", env, run)


def _named_pairs(form: List) -> list[tuple[Symbol, Form]]:
    listed = parts(arguments(form, "(name...) form...", 1)[0], "a list of names")
    rows = [parts(x, "(name form)", 2, 2) if isinstance(x, List) else (x, x) for x in listed]
    return [(name_of(name), source) for name, source in rows]


@register(SPECIAL_FORMS, "with-gensyms with-unique-names")
def _with_gensyms(m: Machine, form: List, env: Environment) -> Form:
    inner = Environment(env)
    inner.bindings = {name.key: gensym(name.name, m.here) for name, _ in _named_pairs(form)}
    return m.progn(form.items[2:], inner)


@register(SPECIAL_FORMS, "once-only")
def _once_only(m: Machine, form: List, env: Environment) -> Form:
    inner, bindings = Environment(env), []
    for name, source in _named_pairs(form):
        inner.bindings[name.key] = gensym(name.name, m.here)
        bindings.append(m.lisp([inner.bindings[name.key], m.evaluate(source, env)]))
    return m.lisp([m.quote(Symbol("let")), m.lisp(bindings), m.progn(form.items[2:], inner)])


@register(FUNCTIONS, "funcall")
def _funcall(m: Machine, function: Form, *values: Form) -> Form:
    return m.call(function, values)


@register(FUNCTIONS, "apply")
def _apply(m: Machine, function: Form, first: Form, *rest: Form) -> Form:
    *leading, last = first, *rest
    m.charge(len(elements(last)))
    return m.call(function, [*leading, *elements(last)])


@register(FUNCTIONS, "identity")
def _identity(m: Machine, value: Form) -> Form:
    return value


@register(FUNCTIONS, "constantly")
def _constantly(m: Machine, value: Form) -> Form:
    return Procedure(lambda _: value, m.here)


@register(FUNCTIONS, "complement")
def _complement(m: Machine, function: Form) -> Form:
    return Procedure(lambda values: m.lisp(is_nil(m.call(function, values))), m.here)


@register(FUNCTIONS, "curry")
def _curry(m: Machine, function: Form, *leading: Form) -> Form:
    return Procedure(lambda values: m.call(function, [*leading, *values]), m.here)
