"""Random Python expressions whose value in a kernel the docs fix.

Python itself evaluates each candidate, on NumPy's scalars. One is thrown away if it raises, or if
a kernel may rightly give Python's answer where NumPy gives another. A float carries a bound on its
rounding error, and whatever a change within that bound would make jump is thrown away too.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

COUNT = 16  # of the passes, or the threads
CAPTURED = {
    "SEVEN": 7, "LARGE": 2**40 + 3, "TENTH": 0.1, "SINGLE": np.float32(2.5), "WORD": np.uint32(9),
    "TAPS": (0.25, 0.1, -3.0), "STEPS": (3, -1, 70_000),
}  # fmt: skip
ARRAYS = "int8 uint8 int16 uint16 int32 uint32 int64 uint64 float32 float64".split()  # noqa: SIM905
_INTEGERS = """0 1 2 3 5 (-1) (-7) 31 32 40 255 65535 46341 2147483647 SEVEN (1<<33)
    (10**20//10**12) (-2**31) LARGE"""
_FLOATS = "0.5 (-1.25) 3.0 0.1 1e-3 TENTH (1/3) (2**-70*(1<<71))"
_MATHS = """sqrt exp log log1p sin cos tanh atan asinh erf cbrt fabs expm1 log2"""
_SIGNS = "+ - * * // % & | ^ << >>"
_OF_INTEGERS = [f"({{}} {sign} {{}})" for sign in _SIGNS.split()]
_OF_INTEGERS += ["(-{})", "(~{})", "abs({})", "({} ** 2)", "({} ** 3)"]
_OF_NUMBERS = [f"({{}} {sign} {{}})" for sign in "+-*/"] + ["(-{})", "abs({})", "({} ** 2)"]
_CHOICES = ["min({}, {})", "max({}, {})"]
_ROUNDINGS = ["int({})", "round({})", "math.floor({})", "math.ceil({})"]
_EXACT_TYPES = (int, np.int8, np.uint8, np.int16, np.uint16)


class Unsettled(Exception):
    """The docs allow a kernel more than one value here, or none."""


class Value(NamedTuple):
    text: str
    values: list  # one for each point
    errors: list  # how far a kernel's may be from each
    is_firm: bool  # whether it has the same integer type in a kernel, and so wraps alike
    is_single: bool  # whether a kernel may hold it as a float32
    is_constant: bool = False
    is_confined: bool = False  # whether a choice has left it 32 bits in a kernel, and more here

    @property
    def kind(self):
        first = self.values[0]
        if isinstance(first, bool | np.bool_):
            return "bool"
        return "int" if isinstance(first, int | np.integer) else "float"

    @property
    def is_unsigned_long(self):
        return any(isinstance(value, np.uint64) for value in self.values)


def inputs(random):
    """An array of each type that holds small numbers, and one that also has the type's extremes."""
    arrays = {}
    for name in ARRAYS:
        if name.startswith("float"):
            small = [random.randint(1, 64) / 8 for _ in range(COUNT)]
            large = [random.uniform(-9, 9) * 10 ** random.randint(-2, 3) for _ in range(COUNT)]
        else:
            info = np.iinfo(name)
            small = [random.randint(1, 11) for _ in range(COUNT)]
            large = [random.randint(info.min, info.max) for _ in range(COUNT - 4)]
            large += [info.min, info.max, 1, -1 if info.min else 2]
            random.shuffle(large)
        arrays[name] = np.array([small, large], name)
    return arrays


class Expressions:
    """`names` holds what expressions may use, and each of `points` its own indices."""

    def __init__(self, random, names, points):
        self.random, self.names, self.points = random, names, points
        self.variables = []
        self._leaves = {}

    def leaf(self, text):
        if text not in self._leaves:
            code = compile(text, "<leaf>", "eval")
            values = [eval(code, self.names, point) for point in self.points]
            is_constant = not {*code.co_names} & {*self.points[0], "G", "len"}
            is_literal = type(values[0]) is int and is_constant
            is_firm = is_literal or not isinstance(values[0], _EXACT_TYPES)
            is_single = isinstance(values[0], np.float32)
            self._leaves[text] = Value(
                text, values, [0] * len(values), is_firm, is_single, is_constant
            )
        return self._leaves[text]

    def of(self, kind, depth):
        """An "int", a "float" or a "bool"."""
        for _ in range(8 if depth > 0 else 0):
            try:
                with np.errstate(all="raise", over="ignore", under="ignore"):
                    found = getattr(self, f"_{kind}")(depth - 1)
            except (Unsettled, ArithmeticError, ValueError, TypeError):
                continue
            if found.kind == kind:
                return found
        return self._any_leaf(kind)

    def _any_leaf(self, kind):
        pick = self.random.choice
        own = [variable for variable in self.variables if variable.kind == kind]
        if own and self.random.random() < 0.6:
            return pick(own)
        if kind == "bool":
            return self.leaf(f"(int32[1, i] {pick('<>')} 0)")
        index = pick(list(self.points[0]))
        element = f"{pick(ARRAYS[8:] if kind == 'float' else ARRAYS[:8])}[{pick((0, 0, 1))}, i]"
        if kind == "float":
            others = [pick(_FLOATS.split()), pick(["SINGLE", f"TAPS[{index} % 3]", "G['gain']"])]
        else:
            rare = ["WORD", f"STEPS[{index} % 3]", "G['offset']", "len(int8)", "int16[0, -1 - i]"]
            others = [pick(_INTEGERS.split()), pick(_INTEGERS.split()), index, pick(rare)]
        return self.leaf(pick([element, element, element, *others]))

    def _operands(self, template, depth, *kinds):
        count = template.count("{}")
        kinds = self.random.sample(kinds, len(kinds)) if count > 1 else kinds
        return [
            self.of(kinds[n % len(kinds)], depth - self.random.randint(0, 1)) for n in range(count)
        ]

    def _any_of(self, templates, depth, *kinds):
        template = self.random.choice(templates)
        return self.applied(template, *self._operands(template, depth, *kinds))

    def _int(self, depth):
        way = self.random.random()
        if way < 0.65:
            return self._any_of(_OF_INTEGERS, depth, "int")
        if way < 0.78:
            return self._choice("int", depth)
        if way < 0.88:
            return self._any_of(
                [f"np.{name}({{}})" for name in ARRAYS[:8]] + ["int({})"], depth, "int"
            )
        if way < 0.92:
            return self.applied("({} + {})", self.of("bool", depth), self.of("int", depth))
        return self._any_of(_ROUNDINGS, depth, "float")

    def _float(self, depth):
        way, other = self.random.random(), self.random.choice(["float", "int"])
        if way < 0.7:
            return self._any_of(_OF_NUMBERS, depth, "float", other)
        if way < 0.8:
            return self._choice("float", depth)
        if way < 0.9:
            return self._any_of(["({} / {})", "float({})", "np.float32({})"], depth, other)
        if way < 0.92:
            return self._any_of(["({} // {})", "({} % {})", "math.hypot({}, {})"], depth, "float")
        return self._any_of([f"math.{name}({{}})" for name in _MATHS.split()], depth, "float")

    def _bool(self, depth):
        if self.random.random() < 0.2:
            return self._any_of(["({} and {})", "({} or {})", "(not {})"], depth, "bool")
        templates = [f"({{}} {sign} {{}})" for sign in ("<", "<=", "==", "!=", ">")]
        return self._any_of(templates, depth, "int", self.random.choice(["int", "int", "float"]))

    def _choice(self, kind, depth):
        if self.random.random() < 0.6:
            return self._any_of(_CHOICES, depth, kind)
        then, test, otherwise = (self.of(each, depth) for each in (kind, "bool", kind))
        return self.applied("({} if {} else {})", then, test, otherwise)

    def applied(self, template, *operands):
        function = eval(f"lambda a, b=0, c=0: {template.format(*'abc')}", self.names)
        rows = list(zip(*(operand.values for operand in operands), strict=True))
        _refuse(template, operands)
        values = [function(*row) for row in rows]
        is_single = "float32" in template or any(operand.is_single for operand in operands)
        text = template.format(*(operand.text for operand in operands))
        is_constant = all(operand.is_constant for operand in operands)
        found = Value(text, values, [0] * len(rows), False, is_single, is_constant)
        if any(each.kind == "float" for each in (found, *operands)):
            return _with_errors(found, template, function, operands)
        if found.kind == "bool":
            return found
        is_choice = template.startswith(("min", "max")) or " if " in template
        has_unsigned_long = any(operand.is_unsigned_long for operand in operands)
        if is_choice and has_unsigned_long and {type(x) for x in values} != {np.uint64}:
            raise Unsettled  # in a kernel it is a uint64 whichever is chosen
        is_firm = _is_firm(template, operands, values)
        if "<<" in template and not is_firm and max(operands[1].values) > 64:
            raise Unsettled
        limit = 2**64 if found.is_unsigned_long else 2**63
        if not is_firm and list(map(int, values)) != [function(*map(int, row)) for row in rows]:
            raise Unsettled
        if not all(-limit <= int(value) < limit for value in values):
            raise Unsettled
        is_confined = any(operand.is_confined for operand in operands)
        if is_confined and not all(0 <= int(value) < 2**31 for value in values):
            raise Unsettled
        words = [x for x in operands if isinstance(x.values[0], np.int32 | np.uint32)]
        is_confined |= is_choice and bool(words) and not is_firm
        return found._replace(is_firm=is_firm, is_confined=is_confined)


def _refuse(template, operands):
    """Raises for what a kernel refuses, and for what Python would take ages over."""
    integers = [operand for operand in operands if operand.kind == "int"]
    if "<<" in template and int in map(type, operands[0].values) and max(operands[1].values) > 64:
        raise Unsettled
    if any(operand.is_unsigned_long for operand in integers):
        if not all(map(_suits_unsigned_long, [x for x in operands if x.kind != "float"])):
            raise Unsettled
        if "<<" in template and not operands[0].is_unsigned_long:
            raise Unsettled


def _suits_unsigned_long(operand):
    is_natural_literal = type(operand.values[0]) is int and operand.values[0] >= 0
    return operand.is_firm and (operand.is_unsigned_long or is_natural_literal)


def _is_firm(template, operands, values):
    """Whether an integer result has NumPy's type in a kernel, and that is of 32 or 64 bits."""
    types = {type(value) for value in values}
    if types == {int}:  # a literal adapts in a kernel as any Python int does in NumPy
        is_literal = all(x.is_firm and type(x.values[0]) is int for x in operands)
        is_folded = "int(" not in template and "if" not in template
        return is_literal and is_folded and max(map(abs, values)) < 2**62
    if len(types) > 1 or isinstance(values[0], _EXACT_TYPES):
        return False
    if template.startswith("np."):
        return True
    if template.startswith(("min", "max")) or " if " in template:
        return all(x.is_firm and type(x.values[0]) in types for x in operands if x.kind == "int")
    if any(operand.kind != "int" for operand in operands):
        return False
    if types == {np.int64}:
        return operands[0].is_firm or "<<" not in template
    if ("<<" in template or ">>" in template) and type(operands[0].values[0]) is int:
        return False  # a Python int is shifted as an int64
    return all(operand.is_firm for operand in operands)


def _with_errors(found, template, function, operands):
    """Bounds the error of an operation on floats by trying the ends of its operands' errors."""
    unit = 2.0**-23 if found.is_single else 2.0**-52
    errors = []
    for point, value in enumerate(found.values):
        ends = []
        for operand in operands:
            x, error = operand.values[point], operand.errors[point]
            x = bool(x) if operand.kind == "bool" else float(x)
            if not _is_short(x) and not (operand.kind == "float" and unit < 2**-30):
                error += abs(x) * unit  # it may be rounded on the way in
            ends.append((x - error, x + error) if error else (x,))
        outcomes = [float(function(*corner)) for corner in product(*ends)]
        error = max(abs(outcome - float(value)) for outcome in outcomes)
        if not abs(value) < (1e30 if found.kind == "float" else 2**62) or 0 < abs(value) < 1e-30:
            raise Unsettled
        is_exact = len(outcomes) == 1 and _is_short(outcomes[0]) and "math." not in template
        if found.kind == "float" and not is_exact:
            error += abs(float(value)) * unit * (8 if "math." in template else 1)
        jumps = found.kind != "float" or "//" in template or "%" in template
        overlap = max(end[0] for end in ends) <= min(end[-1] for end in ends)
        may_tie = "=" in template and len(outcomes) > 1 and overlap
        allowed = 1e-3 * abs(value) if found.kind == "float" else 0
        if may_tie or (jumps and len(set(outcomes)) > 1) or not error <= allowed:
            raise Unsettled
        errors.append(error)
    is_single = found.is_single and found.kind == "float"
    return found._replace(errors=errors, is_single=is_single)


def _is_short(number):
    """Whether a float32 holds `number`, with digits to spare."""
    return (math.frexp(number)[0] * 2**20).is_integer()
