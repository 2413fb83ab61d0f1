"""Turn pycparser's type nodes into our types, keeping the typedefs, tags and enumerators."""

from pycparser import c_ast

from clcuda.driver_api.bindgen import layout, literals, model, syntax
from clcuda.driver_api.bindgen.constants import Evaluator, Value
from clcuda.driver_api.bindgen.errors import Unrepresentable
from clcuda.driver_api.bindgen.model import Enum, Record, Type, Unsupported, bare, primitive
from clcuda.driver_api.bindgen.statements import FOREIGN_ATTRIBUTES, Attribute, Body, Statement
from clcuda.driver_api.bindgen.syntax import Node

_MAX_ATTRIBUTES = 16
_FOREIGN_TYPES = ("__int128_t", "__uint128_t", "__float128", "__float80", "__fp16", "__bf16")
_FOREIGN_FLOATS = ("_Float16", "_Float128", "_Float64x", "_Decimal32", "_Decimal64", "_Decimal128")


class Scope:
    def __init__(self) -> None:
        self.typedefs: dict[str, Type] = {
            **{
                name: Unsupported(f"cffi has no {name}")
                for name in _FOREIGN_TYPES + _FOREIGN_FLOATS
            },
            "__typeof__": Unsupported("typeof is not followed"),
            "__builtin_va_list": model.VA_LIST,
            "_Float32": primitive("float"),
            "_Float64": primitive("double"),
            "_Float32x": primitive("double"),
        }
        self.tags: dict[str, Record | Enum] = {}
        self.values: dict[str, Value] = {}
        self.unevaluated: dict[str, str] = {}  # enumerators without a value, and why
        self.defined: list[Record | Enum] = []  # a type comes after those that it contains
        self.evaluator = Evaluator(self.values, self.typedefs, self.resolve)
        self.enter(Statement(), [])

    def enter(self, statement: Statement, nodes: list[Node]) -> None:
        """Begin a statement, pairing each struct, union and enum body with its attributes."""
        self._statement = statement
        self._resolved: dict[Node, Type] = {}
        found: dict[Node, None] = {}

        def visit(node: Node) -> None:
            if node not in found:
                for child in node:
                    visit(child)
                if _has_body(node):
                    found[node] = None

        for node in nodes if statement.bodies else ():
            visit(node)
        self._bodies = dict(zip(found, statement.bodies, strict=False))

    def resolve(self, node: Node) -> Type:
        match node:
            case c_ast.Typename() | c_ast.Decl() | c_ast.Typedef():
                return self.resolve(node.type)
            case c_ast.TypeDecl():
                return _qualified(self.resolve(node.type), node.quals)
            case c_ast.PtrDecl():
                return _qualified(model.Pointer(self.resolve(node.type)), node.quals)
            case c_ast.ArrayDecl():
                return self._array(node)
            case c_ast.FuncDecl():
                return self._function(node)
            case c_ast.IdentifierType():
                return self.typedefs.get(node.names[0]) or _basic(node.names)
            case c_ast.Struct() | c_ast.Union() | c_ast.Enum():
                if node not in self._resolved:
                    self._resolved[node] = self._tagged(node)
                return self._resolved[node]
        return Unsupported("it has a type that is not understood")

    def attributes(self, declarators: list[Node]) -> list[list[Attribute]]:
        """Return the attributes of each declarator of a statement, or member of a struct."""
        return self._statement.share_attributes([_position(node) for node in declarators])

    def alignment(self, attributes: list[Attribute]) -> int | None:
        """Return the alignment that the attributes ask for, and refuse those we cannot follow."""
        alignments = []
        if len(attributes) > _MAX_ATTRIBUTES:
            raise Unrepresentable(f"it has more than {_MAX_ATTRIBUTES} layout attributes")
        for attribute in attributes:
            if attribute.name in FOREIGN_ATTRIBUTES:
                raise Unrepresentable(f"cffi has no {attribute.name} attribute")
            if attribute.name in ("aligned", "_Alignas"):
                words = attribute.words or ["16"]
                try:
                    node = syntax.expression(words, self.typedefs)
                except Unrepresentable:
                    node = syntax.expression(["_Alignof", "(", *words, ")"], self.typedefs)
                value = self.evaluator.integer(node)
                if value < 0 or value & (value - 1):
                    raise Unrepresentable(f"the alignment {value} is not a power of two")
                alignments.append(value)
        return max(alignments, default=0) or None

    def _array(self, node: Node) -> Type:
        of = self.resolve(node.type)
        try:
            length = None if node.dim is None else self.evaluator.integer(node.dim)
            if length is not None and length < 0:
                raise Unrepresentable("an array's length is negative")
            layout.measure(model.Array(of, length or 0))
        except Unrepresentable as reason:
            return Unsupported(str(reason))
        return model.Array(of, length)

    def _function(self, node: Node) -> Type:
        result = self.resolve(node.type)
        parameters: list[tuple[str | None, Type]] = []
        variadic = False
        for parameter in node.args.params if node.args else ():
            if isinstance(parameter, c_ast.EllipsisParam):
                variadic = True
            elif isinstance(parameter, c_ast.ID):
                return Unsupported(f"its parameter {parameter.name} has no known type")
            else:
                parameters.append((parameter.name, self._parameter(parameter)))
        if len(parameters) == 1 and isinstance(bare(parameters[0][1]), model.Void):
            parameters = []
        for part in (result, *(ctype for _, ctype in parameters)):
            shape = bare(part)
            if isinstance(shape, Unsupported):
                return shape
            if isinstance(shape, Enum) and shape.problem:
                return Unsupported(shape.problem)
        shapes = [bare(ctype) for _, ctype in parameters]
        if model.Void() in shapes or isinstance(bare(result), model.Array | model.Function):
            return Unsupported("it is not a valid function type")
        return model.Function(result, tuple(parameters), variadic)

    def _parameter(self, node: Node) -> Type:
        if isinstance(node.type, c_ast.ArrayDecl):  # whose length may name another parameter
            return model.Pointer(self.resolve(node.type.type))
        ctype = self.resolve(node)
        shape = bare(ctype)
        if isinstance(shape, model.Array):
            return model.Pointer(model.Const(shape.of) if model.is_const(ctype) else shape.of)
        if isinstance(shape, model.Function) or shape is model.VA_LIST:
            return model.Pointer(ctype)
        return ctype

    def _tagged(self, node: Node) -> Type:
        keyword = type(node).__name__.lower()
        ctype = self.tags.get(node.name)
        if ctype is None:
            is_enum = keyword == "enum"
            ctype = (
                Enum(node.name, primitive("unsigned int"))
                if is_enum
                else Record(node.name, keyword)
            )
            if node.name:
                self.tags[node.name] = ctype
        if ctype.keyword != keyword:
            return Unsupported(f"{node.name} is both a {ctype.keyword} and a {keyword}")
        if not _has_body(node):
            return ctype
        if node not in self._bodies:
            return Unsupported("a type is defined inside a macro or an attribute")
        if ctype.problem or (ctype.values if isinstance(ctype, Enum) else ctype.fields is not None):
            raise self._statement.tokens[0].error(f"{keyword} {node.name} is defined twice")
        try:
            if isinstance(ctype, Enum):
                self._define_enum(ctype, node, self._bodies[node])
            else:
                self._define_record(ctype, node, self._bodies[node])
        except Unrepresentable as reason:
            ctype.problem = str(reason)
        self.defined.append(ctype)
        return ctype

    def _define_record(self, record: Record, node: Node, body: Body) -> None:
        types = [self.resolve(declaration) for declaration in node.decls]
        members = []
        rows = zip(node.decls, types, self.attributes(node.decls), strict=True)
        for declaration, ctype, attributes in rows:
            width = self.evaluator.integer(declaration.bitsize) if declaration.bitsize else None
            if declaration.name or width is not None or _is_unnamed(declaration):
                align, packed = self.alignment(attributes), _packed(attributes)
                members.append(layout.Member(declaration.name, ctype, width, align, packed))
        if body.problem:
            raise Unrepresentable(body.problem)
        align = self.alignment(body.attributes)
        layout.lay_out(record, members, body.pack, _packed(body.attributes), align)

    def _define_enum(self, enum: Enum, node: Node, body: Body) -> None:
        following: int | None = 0
        values, problem = {}, None
        for enumerator in node.values.enumerators:
            try:
                ctype: Type = primitive("long long")
                if enumerator.value:
                    following = self.evaluator.integer(enumerator.value)
                    ctype = self.evaluator.of_node(enumerator.value).type
                if following is None:
                    raise Unrepresentable("it follows an enumerator whose value is not known")
            except Unrepresentable as reason:
                self.unevaluated[enumerator.name] = str(reason)
                following = None
                problem = problem or f"the value of {enumerator.name} is not known"
                continue
            fits = literals.holds(primitive("int"), following)
            self.values[enumerator.name] = Value(following, primitive("int") if fits else ctype)
            values[enumerator.name] = following
            following += 1
        if problem or self.alignment(body.attributes):
            raise Unrepresentable(problem or "cffi cannot align an enum")
        enum.packed = _packed(body.attributes)
        sign = "signed" if min(values.values()) < 0 else "unsigned"
        for size in ("char", "short", "int", "long", "long long")[0 if enum.packed else 2 :]:
            enum.base = _integer([sign, *size.split()])
            if all(literals.holds(enum.base, value) for value in values.values()):
                break
        else:
            raise Unrepresentable("no integer type holds all of its values")
        enum.values = values
        for name, value in values.items():
            if not literals.holds(primitive("int"), value):
                self.values[name] = Value(value, enum.base)


def _has_body(node: Node) -> bool:
    if isinstance(node, c_ast.Struct | c_ast.Union):
        return node.decls is not None
    return isinstance(node, c_ast.Enum) and node.values is not None


def _is_unnamed(declaration: Node) -> bool:
    return isinstance(declaration.type, c_ast.Struct | c_ast.Union) and not declaration.type.name


def _position(node: Node) -> int | None:
    """Return the index of the declarator's name, or of another of its tokens if it has none."""
    if getattr(node, "bitsize", None) and not node.name:
        return syntax.token_index(node.bitsize)
    while isinstance(inner := getattr(node, "type", None), c_ast.Node):
        if isinstance(node, c_ast.TypeDecl):
            break
        node = inner
    return syntax.token_index(node)


def _packed(attributes: list[Attribute]) -> bool:
    return any(attribute.name == "packed" for attribute in attributes)


def _qualified(ctype: Type, qualifiers: list[str]) -> Type:
    if "_Atomic" in qualifiers and not _is_aligned_to_its_size(ctype):
        return Unsupported("_Atomic may change the layout of this type")
    return model.Const(ctype) if "const" in qualifiers else ctype


def _is_aligned_to_its_size(ctype: Type) -> bool:
    try:
        size, align = layout.measure(ctype)
    except Unrepresentable:
        return False
    return size == align


def _basic(words: list[str]) -> Type:
    if "__int128" in words or "_Complex" in words:
        return Unsupported(f"cffi cannot pass {' '.join(words)}")
    if "void" in words:
        return model.Void()
    for name in ("double", "float", "_Bool"):
        if name in words:
            return primitive("long double" if "long" in words else name)
    return _integer(words)


def _integer(words: list[str]) -> model.Primitive:
    longs = " ".join(["long"] * min(2, words.count("long")))
    size = "char" if "char" in words else "short" if "short" in words else longs or "int"
    if "unsigned" in words:
        return primitive(f"unsigned {size}")
    return primitive("signed char" if size == "char" and "signed" in words else size)
