"""Read headers into an `Interface`: the functions, variables, constants and types they declare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cffi.model import PrimitiveType
from pycparser import c_ast

from clcuda.driver_api.bindgen import layout, literals, model, syntax
from clcuda.driver_api.bindgen.constants import Value, converted
from clcuda.driver_api.bindgen.errors import BindError, Unrepresentable
from clcuda.driver_api.bindgen.includes import Finder
from clcuda.driver_api.bindgen.macros import Budget, Expander, Macro
from clcuda.driver_api.bindgen.model import Alias, Enum, Record, Type, Unsupported, bare
from clcuda.driver_api.bindgen.preprocess import Guesses, Preprocessor
from clcuda.driver_api.bindgen.scope import Scope
from clcuda.driver_api.bindgen.statements import Attribute, Splitter, Statement, plain_words
from clcuda.driver_api.bindgen.syntax import Node
from clcuda.driver_api.bindgen.tokens import tokenize

_STEPS_PER_CONSTANT = 10_000
_STEPS_FOR_ALL_CONSTANTS = 2_000_000
_MAX_TYPE_WEIGHT = 400


@dataclass(frozen=True)
class Symbol:
    """A function or variable, and the name under which the library exports it."""

    exported: str
    type: Type


@dataclass
class Interface:
    symbols: dict[str, Symbol] = field(default_factory=dict)
    constants: dict[str, Value] = field(default_factory=dict)
    types: list[Type] = field(default_factory=list)  # those that the headers themselves declare
    declared: dict[str, None] = field(default_factory=dict)  # every function to be exported
    skipped: dict[str, str] = field(default_factory=dict)
    aliases: list[Alias] = field(default_factory=list)  # libc's too, in order
    defined: list[Record | Enum] = field(default_factory=list)  # likewise


def read(
    finder: Finder, headers: Sequence[str], defines: Mapping[str, str], guesses: Guesses
) -> Interface:
    preprocessor = Preprocessor(finder, defines, guesses)
    for header in [finder.named(name) for name in headers]:
        preprocessor.read(header)
    reader = _Reader(preprocessor.renamed)
    for statement in Splitter(preprocessor.tokens):
        try:
            reader.declare(statement)
        except RecursionError:
            raise statement.tokens[0].error("this declaration nests too deeply") from None
    reader.read_macros(preprocessor.macros)
    return reader.interface


class _Reader:
    def __init__(self, renamed: Mapping[str, str]) -> None:
        self._renamed = renamed
        self._scope = Scope()
        self.interface = Interface(defined=self._scope.defined)

    def declare(self, statement: Statement) -> None:
        words = [token.text for token in statement.tokens]
        own = statement.tokens[-1].source.own
        if not own and "typedef" not in words and not statement.bodies:
            return
        scope = self._scope
        try:
            nodes = syntax.declarations(
                literals.joined(words) if "=" in words else words, scope.typedefs
            )
        except Unrepresentable as failure:
            if own:
                index = failure.index if isinstance(failure, syntax.ParseFailure) else 0
                raise statement.fault(str(failure), index) from None
            return
        scope.enter(statement, nodes)
        first_defined = len(scope.defined)
        for node, attributes in zip(nodes, scope.attributes(nodes), strict=True):
            if not isinstance(node, c_ast.Decl | c_ast.Typedef):
                raise statement.fault("syntax error")
            ctype = scope.resolve(node)
            if isinstance(node, c_ast.Typedef) and node.name in scope.typedefs:
                known = scope.typedefs[node.name]
                if own and isinstance(known, Alias) and _outline(known) != _outline(ctype):
                    raise statement.fault(f"{node.name} is already another type")
            elif isinstance(node, c_ast.Typedef):
                self._typedef(node.name, ctype, attributes, own)
            elif own and node.name:
                self._object(node, ctype, attributes, statement)
            elif own:
                self.interface.types.append(ctype)
        if own:
            self.interface.types += scope.defined[first_defined:]
            for name in _enumerators(nodes) if statement.bodies else ():
                if name in scope.values:
                    self.interface.constants[name] = scope.values[name]
                elif name in scope.unevaluated:
                    self.interface.skipped[name] = scope.unevaluated[name]

    def _typedef(self, name: str, ctype: Type, attributes: list[Attribute], own: bool) -> None:
        align = None
        try:
            align = self._scope.alignment(attributes)
            _check_weight(ctype)
            if align and align == layout.measure(ctype)[1]:
                align = None
        except Unrepresentable as reason:
            ctype = Unsupported(str(reason))
        shape = bare(ctype)
        if name in PrimitiveType.ALL_PRIMITIVE_TYPES or name in ("bool", "FILE"):
            # cffi has its own idea of these names, which holds only for libc's definitions.
            if not own and name == "FILE":
                ctype = Alias(name, Record("_IO_FILE", "struct"))
            elif not own and name != "bool":
                ctype = model.primitive(name)
            self._scope.typedefs[name] = ctype
            return
        if isinstance(shape, Record | Enum) and not shape.tag:
            shape.tag = f"__typedef_{name}"
        alias = self._scope.typedefs[name] = Alias(name, ctype, align)
        self.interface.aliases.append(alias)
        if own:
            self.interface.types.append(alias)

    def _object(
        self, node: Node, ctype: Type, attributes: list[Attribute], statement: Statement
    ) -> None:
        interface, name = self.interface, node.name
        try:
            if "static" in node.storage and node.init and model.is_const(ctype):
                value = converted(self._scope.evaluator.of_node(node.init), ctype)
                interface.constants[name] = self._scope.values[name] = value
                return
            if statement.has_code and name in interface.declared and "static" not in node.storage:
                return
            if "static" in node.storage or statement.has_code:
                raise Unrepresentable("it is defined in the header, so the library has no symbol")
            if "_Thread_local" in node.storage:
                raise Unrepresentable("cffi has no thread-local variables")
            if isinstance(node.type, c_ast.FuncDecl) or isinstance(bare(ctype), model.Function):
                interface.declared[name] = None
            self._scope.alignment(attributes)
            _check_weight(ctype)
            known = interface.symbols.get(name)
            exported = known.exported if known else self._renamed.get(name, name)
            for label in (attribute for attribute in attributes if attribute.name == "asm"):
                exported = "".join(word.strip('"') for word in label.words)
            if not (exported.isascii() and exported.isidentifier()):
                raise Unrepresentable(f"cffi cannot look up the symbol {exported!r}")
            if isinstance(node.type, c_ast.FuncDecl) and node.type.args is None and known:
                ctype = known.type  # `f()` after a prototype adds nothing
            interface.symbols[name] = Symbol(exported, ctype)
        except Unrepresentable as reason:
            interface.skipped[name] = str(reason)

    def read_macros(self, macros: dict[str, Macro]) -> None:
        interface = self.interface
        self._scope.enter(Statement(), [])
        symbols = dict(interface.symbols)
        total = Budget(_STEPS_FOR_ALL_CONSTANTS)
        for name, macro in macros.items():
            if not macro.name.source.own or not macro.body:
                continue
            budget = Budget(_STEPS_PER_CONSTANT)
            try:
                words = _expansion(macro, Expander(macros, budget))
                if macro.parameters is not None:
                    callee = _forwarded_to(macro, words)
                    if callee not in symbols and name not in symbols:
                        raise Unrepresentable("it is a function-like macro")
                    interface.symbols[name] = symbols[callee if callee in symbols else name]
                elif words and words != [name]:
                    budget.left -= 10 * len(words)
                    # From here on the name means the macro, whatever was declared under it.
                    interface.symbols.pop(name, None)
                    interface.constants.pop(name, None)
                    self._macro(name, words, symbols)
            except Unrepresentable as reason:
                interface.skipped[name] = str(reason)
            total.spend(budget.limit - budget.left, macro.name)

    def _macro(self, name: str, words: list[str], symbols: dict[str, Symbol]) -> None:
        interface = self.interface
        if len(words) == 3 and words[0] == "(" and words[2] == ")":
            words = words[1:2]
        only = words[0] if len(words) == 1 else ""
        if only in symbols:
            interface.symbols[name] = symbols[only]
        elif only in interface.skipped:
            raise Unrepresentable(f"it stands for {only}, which is skipped")
        elif only in self._scope.typedefs and name not in self._scope.typedefs:
            self._typedef(name, self._scope.typedefs[only], [], own=True)
        else:
            interface.constants[name] = self._scope.evaluator.of_words(words)


def _expansion(macro: Macro, expander: Expander) -> list[str]:
    """Expand a use of the macro; one with parameters is called with placeholders."""
    text = macro.name.text
    if macro.parameters is not None:
        text += f"({','.join(_placeholders(macro))})"
    use = tokenize(text, macro.name.source, 0)  # on no line, so that __LINE__ is not a constant
    try:
        return plain_words(expander.expand(use))
    except BindError as error:
        raise Unrepresentable(str(error).removeprefix(f"{use[0].where}: ")) from None


def _placeholders(macro: Macro) -> list[str]:
    return [f"__argument_{index}" for index in range(len(macro.parameters or ()))]


def _forwarded_to(macro: Macro, words: list[str]) -> str:
    """Return `g` if the macro only passes its arguments on, as `#define f(a) g(a)` does."""
    callee, *rest = [word for word in words if word not in ("(", ")")] or [""]
    called = callee in words and "(" in words[words.index(callee) :]
    return callee if called and "".join(rest) == ",".join(_placeholders(macro)) else ""


def _enumerators(nodes: list[Node]) -> list[str]:
    names, seen, pending = [], set(), list(nodes)
    while pending:
        node = pending.pop()
        if isinstance(node, c_ast.Enumerator):
            names.append(node.name)
        elif node not in seen:  # the declarators of `struct {...} a, b` share one node
            seen.add(node)
            pending += node
    return names[::-1]


def _check_weight(ctype: Type) -> None:
    if model.weight(ctype) > _MAX_TYPE_WEIGHT:
        raise Unrepresentable(f"written out, its type has more than {_MAX_TYPE_WEIGHT} parts")


def _outline(ctype: Type) -> object:
    """Return what two typedefs of one name must share. cuGraph repeats an unnamed struct."""
    shape = bare(ctype)
    if isinstance(shape, Record) and shape.fields:
        return shape.size, [(f.name, f.bit_offset, model.spell(f.type)) for f in shape.fields]
    if isinstance(shape, model.Primitive):
        return shape.size, shape.signed, shape.floating
    return (_outline(shape.of), shape.length) if isinstance(shape, model.Array) else type(shape)
