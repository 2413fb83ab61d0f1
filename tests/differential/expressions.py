"""Writes random well-typed expressions. They lean towards what a vectorising compiler tracks."""

from typing import NamedTuple

WORDS = ("int", "uint", "long", "ulong")
NARROW = ("int8", "uint8", "int16", "uint16")
REALS = ("float", "double", "half")
STRUCTS = {
    "pair": {"low": "int16", "high": "int16"},
    "int3": {"x": "int", "y": "int", "z": "int"},
    "float2": {"x": "float", "y": "float"},
    "item": {"tag": "uint8", "live": "bool", "count": "int", "wide": "long", "v": "float2"},
}
TYPES = ("int", "int", *WORDS, *WORDS, *NARROW, *REALS, "bool", *STRUCTS)
INPUTS = {"data": "int", "octets": "uint8", "items": "item", "triples": "int3"}
INPUT_LENGTH = 512
TABLE_SHAPE = (9, 40)

_COUNTS = (1, 2, 3, 4, 5, 7, 8, 16, 31, 32, 33, 64)
_EDGES = {
    "int": (2**31 - 1, -(2**31), 2**30, 2**16, 2**15, 256, 0),
    "uint": (2**32 - 1, 2**31, 2**16, 0),
    "long": (2**63 - 1, -(2**63), 2**32, 2**31, -(2**31), 0),
    "ulong": (2**64 - 1, 2**63, 2**32, 2**31, 0),
}


class Variable(NamedTuple):
    """`role` is "data", "index" (a small int), "counter" (an index that no statement may set),
    "uniform" (a counter that a block agrees on), "array" or "tile" (shared by the block)."""

    type: str
    role: str = "data"
    shape: tuple = ()


class Expressions:
    """`random` makes every choice; the first choice of a list is the simplest."""

    def __init__(self, random, features):
        self.random, self.features = random, features
        self.scope = {}

    def pick(self, *choices):
        if "no doubles" in self.features:
            choices = [choice for choice in choices if choice != "double"]
        return choices[self.random.randrange(len(choices))]

    def either(self, *writers):
        """The text from one of the writers; one that has nothing to offer gives a false value."""
        while not (text := self.pick(*writers)()):
            writers = (writers[0], *writers)
        return text

    def named(self, accepts):
        names = [name for name, variable in self.scope.items() if accepts(variable)]
        return names and self.pick(*names)

    def type(self):
        return self.pick(*TYPES if "types" in self.features else ("int", "uint"))

    def count(self):
        return self.pick(*_COUNTS)

    def constant(self, kind):
        edges = _EDGES[kind]
        value = self.pick(self.count(), self.pick(*edges) + self.random.randint(-40, 40))
        value = min(max(value, min(edges)), max(edges))
        return str(value) if kind == "int" else f"({kind} {value})"

    def uniform(self):
        """A small int on which a block agrees."""
        return self.either(
            lambda: str(self.random.randrange(5)),
            lambda: "n",
            lambda: "blocks" in self.features and f"(mod block-idx-{self.pick(*'xxy')} 3)",
            lambda: self.named(lambda v: v.role == "uniform"),
            lambda: self.named(lambda v: v.role == "uniform"),
        )

    def index(self, depth=2):
        """A small int that is affine in the thread, or nearly so."""
        depth = depth if "depth" in self.features else min(depth, 1)
        if depth <= 0:
            return self.either(
                lambda: "gx",
                lambda: "threads" in self.features and f"thread-idx-{self.pick(*'xxxyyz')}",
                lambda: "threads" in self.features and "tid",
                lambda: "warps" in self.features and "(lane-id)",
                lambda: self.pick("gy", "gid"),
                self.uniform,
                *[lambda: self.named(lambda v: v.role in ("index", "counter"))] * 3,
            )
        a = self.index(depth - self.pick(1, 2))
        return self.either(
            lambda: a,
            lambda: f"({self.pick(*'+-')} {a} {self.count()})",
            lambda: f"({self.pick(*'+-')} {self.index(depth - 1)} {a})",
            lambda: f"(* {a} {self.pick(2, 3, 4, -1, 0, 5, -2, 32, 'n')})",
            lambda: f"({self.pick('mod', '/', 'rem', 'floor', 'min', 'max')} {a} {self.count()})",
            lambda: f"({self.pick('shr', 'shl')} {a} {self.random.randrange(6)})",
            lambda: f"(log{self.pick('and', 'and', 'xor', 'ior')} {a} {self.count() - 1})",
            lambda: f"(if {self.test(depth - 1)} {a} {self.index(depth - 1)})",
        )

    def extreme(self):
        """The type and text of an affine value that wraps, or nearly overflows, between lanes."""
        kind, text = "int", self.index(1)
        for _ in range(self.random.randint(1, 3)):
            wanted = self.pick(*WORDS)
            kind, text = wanted, text if wanted == kind else f"({wanted} {text})"
            unsigned = kind.startswith("u")
            operand = self.either(
                lambda kind=kind: self.constant(kind),
                lambda kind=kind: f"({kind} {self.pick('big', 'far')})",
            )
            text = self.pick(
                f"(+ {text} {operand})" if unsigned else f"({kind} (+ (u{kind} {text}) {operand}))",
                f"(- {operand} {text})" if unsigned else f"(+ {text} {self.count()})",
                f"(* {text} {operand})" if unsigned else f"(- {text} {self.count()})",
                f"({self.pick('shl', 'shr')} {text} {self.pick(1, 4, 5, 19, 27, 31)})",
                f"({self.pick('/', 'rem', 'mod')} {text} {self.pick(32, 64, 2**30)})",
                f"({kind} ({self.pick(*NARROW)} {text}))",
            )
        return kind, text

    def below(self, length, depth=1):
        index = self.either(
            *[lambda: self.index(depth)] * 3, lambda: self.integer(depth), self.uniform
        )
        return f"(mod {index} {length})"

    def integer(self, depth):
        return self.of(self.pick(*WORDS), depth)

    def test(self, depth=1):
        sign = self.pick("<", ">=", "=", "/=", ">", "<=")
        simple = (
            lambda: f"({sign} {self.index(depth)} {self.count()})",
            lambda: f"(oddp {self.index(depth)})",
            lambda: f"({sign} {self.index(0)} {self.index(0)})",
            self.uniform_test,
            lambda: "extremes" in self.features and self.extreme_test(sign),
            lambda: self.named(lambda v: v == Variable("bool")),
        )
        if depth <= 0:
            return self.either(*simple)
        return self.either(
            *simple,
            lambda: f"({sign} {self.integer(depth - 1)} {self.integer(depth - 1)})",
            lambda: f"({sign} {self.of('float', depth - 1)} {self.of(self.pick(*REALS), 0)})",
            lambda: f"({self.pick('and', 'or')} {self.test(depth - 1)} {self.of('bool', depth)})",
            lambda: f"(not {self.test(depth - 1)})",
            lambda: "warps" in self.features and f"(warp-{self.pick('any', 'all')} {self.test(0)})",
        )

    def extreme_test(self, sign):
        kind, text = self.extreme()
        return f"({sign} {text} {self.pick(self.constant(kind), f'({kind} {self.index(0)})')})"

    def uniform_test(self):
        return f"({self.pick('<', '/=', '>=', '=')} {self.uniform()} {self.uniform()})"

    def place(self, kind, depth=1, writes=True):
        """A variable, element or field of this type, if any is in scope."""
        found = []
        for name, variable in self.scope.items():
            if variable.role in ("data", "array") or (variable.role == "tile" and not writes):
                fields = STRUCTS.get(variable.type, {})
                found += [(name, "{}")] * (variable.type == kind)
                found += [
                    (name, f"({variable.type}-{f} {{}})") for f in fields if fields[f] == kind
                ]
        if not found:
            return None
        name, path = self.pick(*found)
        return path.format(self.element(name, depth))

    def element(self, name, depth):
        indices = " ".join(self.below(extent, depth) for extent in self.scope[name].shape)
        return f"(aref {name} {indices})" if indices else name

    def load(self, kind, depth):
        """A read of an input. The lanes that skip it may hold any index."""
        if kind == "float":
            return f"(aref table {' '.join(self.below(n, depth) for n in TABLE_SHAPE)})"
        source = self.pick(*INPUTS)
        element, path = INPUTS[source], "{}"
        if element != kind and element in STRUCTS:
            field = self.pick(*STRUCTS[element])
            element, path = STRUCTS[element][field], f"({element}-{field} {{}})"
        if element != kind and (kind in STRUCTS or element in STRUCTS):
            return None
        index = self.either(lambda: self.index(2), lambda: self.index(2), lambda: self.extreme()[1])
        read = path.format(f"(aref {source} at)")
        fallback = path.format(f"(aref {source} 0)")
        fallback = fallback if element in STRUCTS else self.pick(f"({element} 1)", fallback)
        text = f"(let ((at {index})) (if (inside at {INPUT_LENGTH}) {read} {fallback}))"
        return text if element == kind else f"({kind} {text})"

    def leaf(self, kind):
        if kind in STRUCTS:
            return f"({kind} {' '.join(self.of(field, 0) for field in STRUCTS[kind].values())})"
        if kind == "bool":
            return self.test(0)
        if kind in REALS:
            return f"({kind} (/ (float {self.index(0)}) {self.pick(4.0, -3.0, 0.125)}))"
        if kind in WORDS and self.pick(False, False, True):
            return self.constant(kind)
        return self.index(1) if kind == "int" else f"({kind} {self.index(1)})"

    def of(self, kind, depth=2):
        depth = depth if "depth" in self.features else min(depth, self.pick(0, 1))

        def variable():
            return self.place(kind, max(depth - 1, 0), writes=False)

        if depth <= 0:
            return self.either(lambda: self.leaf(kind), variable, variable, variable)

        def same():
            return self.of(kind, depth - 1)

        writers = [
            lambda: self.of(kind, 0),
            variable,
            lambda: f"(if {self.test(depth - 1)} {same()} {same()})",
            lambda: "loads" in self.features and self.load(kind, depth - 1),
            lambda: "warps" in self.features and self.shuffle(same()),
            lambda: self.effect(kind, depth - 1),
        ]
        if kind == "bool":
            writers += [lambda: self.test(depth - 1)] * 3
        elif kind == "float2":
            writers += [lambda: f"({self.pick(*'+-')} {same()} {same()})"]
        elif kind not in STRUCTS:
            writers += [
                lambda: f"({kind} {self.of(self.pick(*WORDS, *NARROW, *REALS), depth - 1)})"
            ]
        if kind in ("float", "double"):
            writers += [
                lambda: f"({self.pick('+', '-', 'min', 'max')} {same()} {same()})",
                lambda: f"({self.pick('abs', '-', 'ffloor', 'fround')} {same()})",
            ]
        if kind in WORDS:
            writers += [lambda: self.arithmetic(kind, same)] * 4
            writers += [lambda: f"({kind} {self.extreme()[1]})"] * 2
        return self.either(*writers)

    def arithmetic(self, kind, same):
        a, signed = same(), not kind.startswith("u")

        def room(text):
            return f"(shr {text} {32 if 'long' in kind else 16})" if signed else text

        def divisor():
            return self.either(
                lambda: str(self.count()),
                lambda: self.constant(kind),
                lambda: f"(logior {same()} 1)",
            )

        return self.either(
            lambda: f"({self.pick(*'+-*')} {room(a)} {room(same())})",
            lambda: f"({self.pick('logxor', 'logand', 'logior', 'min', 'max')} {a} {same()})",
            lambda: f"({self.pick('/', 'mod', 'rem', 'floor')} {a} {divisor()})",
            lambda: (  # a bare literal that is shifted past its type would become a long
                f"({self.pick('shl', 'shr')} ({kind} {a}) "
                f"{self.below(64 if 'long' in kind else 32, 0)})"
            ),
            lambda: f"({self.pick('lognot', '-', 'abs')} {room(a)})",
            lambda: f"({kind} ({self.pick('popc', 'clz', 'ffs', 'brev')} {a}))",
            lambda: f"(mul-hi ({kind} {a}) ({kind} {same()}))",
            lambda: f"(logxor {a} {self.of(self.pick(*NARROW), 0)})",
            lambda: "warps" in self.features and f"({kind} (ballot {self.test(0)}))",
        )

    def shuffle(self, value):
        return self.either(
            lambda: f"(shfl {value} (- (ffs (ballot t)) 1))",
            lambda: f"(shfl {value} (- 31 (clz (ballot t))))",
            lambda: f"(shfl-up {value} {self.pick(self.count(), self.uniform())})",
            lambda: f"({self.pick('shfl', 'shfl-down', 'shfl-xor')} {value} {self.index(0)})",
        )

    def effect(self, kind, depth):
        """An expression that does something as well as giving a value."""
        raise NotImplementedError
