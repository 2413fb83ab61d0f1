"""Writes random kernels, each of which packs a few independent programs.

A program folds what it computes into a hash for each thread, and has its own part of each output.
The writer only aims at race-free programs: the reference evaluator throws out the faulty ones.
"""

import contextlib
import math
import re

from tests.differential.case import OUTPUTS, PARAMETERS, PREAMBLE, SLOTS, Case
from tests.differential.expressions import NARROW, STRUCTS, WORDS, Expressions, Variable
from tests.differential.operators import Undefined

_FEATURES = {
    "types": 0.35,
    "depth": 0.3,
    "extremes": 0.4,
    "threads": 0.7,
    "blocks": 0.6,
    "loads": 0.7,
    "stores": 0.6,
    "warps": 0.3,
    "barriers": 0.35,
    "atomics": 0.3,
    "arrays": 0.3,
    "pointers": 0.25,
    "calls": 0.35,
    "recursion": 0.15,
    "strides": 0.3,
}
_BLOCKS = (
    *((x, 1, 1) for x in (32, 1, 2, 5, 8, 16, 31, 33, 48, 64, 64, 96, 100, 128, 256)),
    *((x, y, 1) for x, y in ((8, 8), (16, 4), (32, 4), (4, 8), (1, 7), (2, 9), (3, 5), (24, 3))),
    *((16, 3, 1), (40, 2, 1), (7, 6, 1), (8, 3, 2), (4, 4, 4), (5, 3, 3), (1, 1, 40), (32, 1, 2)),
)
_GRIDS = ((1, 1, 1), (2, 1, 1), (3, 1, 1), (3, 2, 1), (2, 2, 2), (7, 1, 1), (37, 1, 1), (150, 1, 1))
_NAMES = ("a", "b", "i", "j", "x", "int", "default", "a-b", "a_b", "t0", "*x*")
_LOCAL_SHAPES = ((2,), (3,), (8,), (2, 3))
_MAX_THREADS = 4800
_ATTEMPTS = 8


def _signature(text):
    """The kernel's parameters that `text` mentions."""
    used = set(re.findall(r"[^\s()]+", text))
    return {name: kind for name, kind in PARAMETERS.items() if name in used}


def _spaced(numbers):
    return " ".join(map(str, numbers))


def _declared(parameters):
    return " ".join(f"({name} {kind})" for name, kind in parameters.items())


class _Writer(Expressions):
    def __init__(self, random, features, block, slot):
        super().__init__(random, features)
        self.threads, self.slot = math.prod(block), slot
        self.definitions, self.functions = [], 0
        self.together, self.in_loop = True, False
        self.leave = None

    @contextlib.contextmanager
    def within(self, variables=(), **changes):
        saved = {name: getattr(self, name) for name in ("scope", *changes)}
        vars(self).update(changes)
        self.scope = self.scope | dict(variables)
        yield
        vars(self).update(saved)

    def name(self):
        return self.pick(*_NAMES)

    def note(self, text, kind):
        if kind in STRUCTS:
            notes = (self.note(f"({kind}-{f} whole)", t) for f, t in STRUCTS[kind].items())
            return f"(let ((whole {text})) {' '.join(notes)})"
        if kind in ("float", "double", "half"):
            return f"(note (long (* {text} 64.0)))"
        return f"({'note-wide' if 'long' in kind else 'note'} {text})"

    def observe(self, name):
        return self.note(self.element(name, 1), self.scope[name].type)

    def body(self, depth):
        return " ".join(self.statement(depth) for _ in range(self.pick(1, 2, 1, 3)))

    def statement(self, depth):
        def when(feature, writer):
            return lambda: feature in self.features and writer()

        kind = self.type()
        writers = [
            lambda: self.note(self.of(kind), kind),
            self.assignment,
            self.assignment,
            self.jump,
            lambda: self.in_loop and self.jump(),
            when("stores", self.store),
            when("atomics", self.atomic),
            *[when("barriers", lambda: self.together and self.exchange())] * 3,
        ]
        if depth > 0:
            writers += [
                *[lambda: self.let(depth - 1)] * 2,
                *[lambda: self.branch(depth - 1)] * 3,
                *[lambda: self.loop(depth - 1)] * 4,
                when("arrays", lambda: self.local_array(depth - 1)),
                *[when("pointers", lambda: self.pointer(depth - 1))] * 2,
                *[when("strides", lambda: self.strided_loop(depth - 1))] * 2,
                *[when("calls", lambda: self.note(self.call(kind, depth - 1), kind))] * 2,
            ]
        return self.either(*writers)

    def assignment(self):
        name = self.named(lambda v: v.role in ("data", "index", "array"))
        if not name:
            return None
        kind, role, _ = self.scope[name]
        if role == "index":
            step = self.pick(self.count(), self.uniform())
            return self.pick(f"(incf {name} {step})", f"(set {name} {self.index(1)})")
        kind = self.pick(kind, *STRUCTS.get(kind, {}).values())
        if kind in ("uint", "ulong", *NARROW) and self.pick(False, True):
            return f"(incf {self.place(kind)} {self.of(kind, 1)})"
        return f"(set {self.place(kind)} {self.of(kind)})"

    def effect(self, kind, depth):
        if self.pick(False, True):
            return "calls" in self.features and self.call(kind, 0)
        return f"(progn {self.assignment() or ''} {self.of(kind, depth)})"

    def condition(self):
        """A test, and whether the block stays together under it."""
        if self.together and "barriers" in self.features and self.pick(True, False):
            test = self.uniform_test()
            return self.pick(test, test, f"(and {test} (< gx big))"), True
        return self.test(), False

    def jump(self):
        jump = self.pick(self.leave, *["(break)", "(continue)"] * 2 * self.in_loop)
        return f"(when {self.condition()[0]} {self.pick('', self.assignment() or '')} {jump})"

    def let(self, depth):
        variables, bindings = {}, {}
        for _ in range(self.pick(1, 1, 2)):
            name, kind = self.name(), self.pick(None, self.type())
            variables[name] = Variable(kind) if kind else Variable("int", "index")
            bindings[name] = self.of(kind, 1) if kind else self.index(1)
        with self.within(variables):
            body = f"{self.body(depth)} {' '.join(map(self.observe, variables))}"
        return f"(let ({_declared(bindings)}) {body})"

    def branch(self, depth):
        test, together = self.condition()
        with self.within(together=together):
            return self.either(
                lambda: f"(when {test} {self.body(depth)})",
                lambda: f"(if {test} (progn {self.body(depth)}) (progn {self.body(depth)}))",
                lambda: (
                    f"(case (mod {self.uniform() if together else self.index(1)} 4)"
                    f" ((0 3) {self.statement(depth)}) ((1) {self.statement(depth)})"
                    f" (otherwise {self.statement(0)}))"
                ),
            )

    def loop(self, depth):
        name, same = self.name(), self.pick(False, True)
        count = self.uniform() if same else f"(mod {self.index(1)} {self.pick(3, 4, 5)})"
        counter = {name: Variable("int", "uniform" if same else "counter")}
        start = self.uniform() if same else self.index(1)
        with self.within(counter, in_loop=True, together=self.together and same):
            body = self.body(depth)
        again = f"(incf {name} -1) {body}"
        stepping = f"(({name} {start} (+ {name} left)) (left {count} (- left 1)))"
        return self.pick(
            f"(dotimes ({name} {count}) {body})",
            f"(dotimes ({name} {count}) (note (aref data {name})) {body})",
            f"(do {stepping} ((<= left 0)) {body})",
            f"(let (({name} {count})) (while (> {name} 0) {again}))",
            f"(let (({name} {count})) (while t {again} (when (< {name} 0) (break))))"
            if "(continue)" not in body
            else f"(do (({name} {count} (- {name} 1))) ((< {name} 1)) {body})",
        )

    def strided_loop(self, depth):
        name = self.name()
        start, step = self.pick(("gx", "width"), ("gx", "width"), ("gx", 128), ("gid", "total"))
        end = f"(+ (* {step} {self.pick(1, 2, 5)}) {self.pick(self.uniform(), self.index(0))})"
        with self.within({name: Variable("int", "counter")}, in_loop=True, together=False):
            body = f"(note (aref data (logand {name} 511))) {self.body(depth)}"
        return f"(do (({name} {start} (+ {name} {step}))) ((>= {name} (min {end} 30000))) {body})"

    def local_array(self, depth):
        name, array = self.name(), Variable(self.type(), "array", self.pick(*_LOCAL_SHAPES))
        with self.within({name: array}):
            body = f"{self.assignment()} {self.body(depth)} {self.observe(name)}"
        return f"(with-local-memory (({name} {array.type} {_spaced(array.shape)})) {body})"

    def own(self, kind):
        """An element of an output that no other thread touches."""
        name = next(
            (name for name in ("cells", "records", "points") if OUTPUTS[name][0] == kind), 0
        )
        if not name:
            return None
        each = OUTPUTS[name][1]
        first = f"(* total {self.slot * each})"
        thread = ("gid", "(- (- total 1) gid)")[self.slot == 1]
        offset = self.pick(0, each - 1, self.below(each, 0))
        if self.slot == 2:
            return f"(aref {name} (+ (+ {first} (* total (int {offset}))) gid))"
        return f"(aref {name} (+ {first} (+ (* {thread} {each}) (int {offset}))))"

    def store(self):
        kind = self.pick("int", "int", "item", "int3")
        place = self.own(kind)
        if kind in STRUCTS and self.pick(False, True):
            field = self.pick(*STRUCTS[kind])
            kind, place = STRUCTS[kind][field], f"({kind}-{field} {place})"
        seen = self.pick("", self.note(place, kind))
        return f"(progn (set {place} {self.of(kind, 1)}) {seen})"

    def pointer(self, depth):
        held = self.named(lambda v: v.role in ("data", "array"))
        kind = self.scope[held].type if held else "int"
        kind = self.pick(kind, kind, "int", *STRUCTS.get(kind, {}).values())
        places = [self.place(kind), self.place(kind), self.own(kind)]
        if not (places := [f"(pointer {place})" for place in places if place]):
            return None
        first, second, name = self.pick(*places), self.pick(*places), f"p{depth}"
        first = self.pick(first, f"(if {self.test(0)} {first} {second})")
        moves = self.pick("", f"(when {self.test(0)} (set {name} {second}))")
        with self.within({name: Variable(kind, "array", (1,))}):
            body = (
                f"(set (aref {name} 0) {self.of(kind, 1)}) {self.body(depth)} {self.observe(name)}"
            )
        return f"(let (({name} {first})) {moves} {body})"

    def atomic(self):
        def cell(name, part):
            index = self.pick(self.below(4), "0", f"(mod {self.uniform()} 4)")
            return f"(pointer (aref {name} (+ {self.slot * 32 + 4 * part} (int {index}))))"

        part = self.random.randrange(5)
        extreme, own = ("min", "max", "xor", "or", "and")[part], f"(pointer {self.own('int')})"
        ticket = f"(atomic-add {cell('peaks', 5)} (long 3))"
        return self.either(
            lambda: f"(atomic-{self.pick('add', 'sub')} {cell('sums', 0)} {self.of('uint', 1)})",
            lambda: f"(atomic-{extreme} {cell('peaks', part)} {self.of('long', 1)})",
            lambda: f"(atomic-add (pointer (aref peaks {self.slot * 32 + 24})) {ticket})",
            lambda: f"(note (atomic-exch {own} {self.of('int', 1)}))",
            lambda: (p := self.place("uint")) and f"(note (atomic-add (pointer {p}) (uint gx)))",
        )

    def tile(self, position):
        *rows, columns = self.scope["tile"].shape
        indices = f"(/ {position} {columns}) (mod {position} {columns})" if rows else position
        return f"(aref tile {indices})"

    def exchange(self):
        if "tile" not in self.scope:
            return "(syncthreads)"
        kind, threads = self.scope["tile"].type, self.threads
        target = self.pick("tid", f"(- {threads - 1} tid)", f"(mod (+ tid n) {threads})")
        write = f"(set {self.tile(target)} new)"
        if kind in ("uint", "ulong") and self.pick(False, True):
            write = f"(atomic-add (pointer {self.element('tile', 1)}) new)"
        write = self.pick(write, f"(when (oddp {self.index(0)}) {write})")
        seen = self.observe("tile")
        return f"(let ((new {self.of(kind, 1)})) (syncthreads) {write} (syncthreads) {seen})"

    def define(self, result, parameters, body):
        """Defines a function, and gives a template for calls of it."""
        self.functions += 1
        name, passed = f"f{self.slot}-{self.functions}", _signature(body)
        call = f"({name} {' '.join(passed)} "
        body = body.replace("(itself ", call)
        self.definitions.append(
            f"(defkernel {name} ({result} ({_declared(passed | parameters)}))\n  {body})"
        )
        return call + "{})"

    def call(self, kind, depth):
        if self.functions > 2:
            return self.of(kind, 0)
        self.functions += 1
        recursive = "recursion" in self.features and kind not in STRUCTS
        taken = self.type()
        parameters, operands = {"x": taken, "i": "int"}, [self.of(taken, 1), self.index(1)]
        variables = {"x": Variable(taken), "i": Variable("int", "counter")}
        if "pointers" in self.features and (
            place := self.place(pointed := self.pick(taken, *WORDS))
        ):
            parameters["p"], variables["p"] = f"{pointed}*", Variable(pointed, "array", (1,))
            operands.append(f"(pointer {place})")
        again = f"(itself x (- i 1) {'p' * ('p' in parameters)})"
        changes = {"in_loop": False, "together": self.together and not recursive}
        with self.within(variables, scope={}, **changes):
            value = self.of(kind, 0) if kind in (*STRUCTS, "bool") else f"({kind} h)"
            with self.within(scope={}):  # a return may stand where any name is shadowed
                early = self.of(kind, 0) if kind in STRUCTS else f"({kind} (logand h 255))"
            start = f"(when (<= i 0) (return {value})) {self.note(again, kind)}" * recursive
            with self.within(leave=f"(return {early})"):
                body = f"{self.body(depth)} {start} {self.observe('x')} (return {value})"
        operands[1] = f"(mod {operands[1]} 4)" if recursive else operands[1]
        call = self.define(kind, parameters, f"(let ((h (uint i))) {body})")
        return call.format(" ".join(operands))

    def program(self, inline, depth):
        """A statement for the kernel. An inline program returns from the kernel itself."""
        result = f"(aref out (+ (* total {self.slot}) gid))"
        self.leave = f"(progn (set {result} h) (return))" if inline else "(return h)"
        if "barriers" in self.features and self.pick(True, True, False):
            kind = self.type()
            first, columns = self.of(kind, 0), math.gcd(self.threads, self.pick(0, 0, 12, 40))
            shape = (self.threads // columns, columns)[columns == self.threads :]
            with self.within({"tile": Variable(kind, "tile", shape)}):
                body = f"(set {self.tile('tid')} {first}) (syncthreads) {self.let(depth)}"
            body = f"(with-shared-memory ((tile {kind} {_spaced(shape)})) {body})"
        else:
            body = self.let(depth)
        body = f"(let ((h (uint 1))) {body} {self.leave})"
        return body if inline else f"(set {result} {self.define('uint', {}, body).format('')})"


def _case(grid, block, programs):
    definitions = "".join(f"{text}\n" for _, texts in programs for text in texts)
    body = "\n  ".join(statement for statement, _ in programs)
    kernel = f"(defkernel run (void ({_declared(_signature(body))}))\n  {body})\n"
    return Case(PREAMBLE + definitions + kernel, grid, block, len(programs))


def generate(random, depths=(0, 1, 1, 2), most=SLOTS, without=()):
    """A kernel of up to `most` programs with no fault, whose statements nest to one of `depths`."""
    features = {name for name, chance in _FEATURES.items() if random.random() > 1 - chance}
    features |= {"calls"} if "recursion" in features else set()
    features -= {*without, "atomics" if "64-bit atomics" in without else None}
    features |= {"no doubles"} if "float64" in without else set()
    block = random.choice(_BLOCKS)
    grid = random.choice([g for g in _GRIDS if math.prod(g) * math.prod(block) <= _MAX_THREADS])
    programs, wanted = [], random.randint(1, most)
    for _ in range(_ATTEMPTS * wanted):
        writer = _Writer(random, features, block, slot=len(programs))
        inline = len(programs) == wanted - 1
        program = writer.program(inline, random.choice(depths)), writer.definitions
        with contextlib.suppress(Undefined):
            _case(grid, block, [program]).expected()
            programs.append(program)
        if len(programs) == wanted:
            break
    return _case(grid, block, programs)
