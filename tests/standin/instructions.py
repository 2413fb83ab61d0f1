"""One instruction of PTX as a statement of C++. Registers hold bits, in unsigned integers."""

import re

_TYPE = re.compile(r"[busf]\d+|pred|bf16")
_ROUNDING = {"rz": "toward_zero", "rm": "downward", "rp": "upward"}
_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_COMPARISONS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_SHUFFLES = {"idx": "__shfl_sync", "up": "__shfl_up_sync", "down": "__shfl_down_sync"}
_SHUFFLES["bfly"] = "__shfl_xor_sync"
_VOTES = {name: f"__{name}_sync" for name in ("ballot", "any", "all")}
_ATOMICS = {"cas": "CAS"}
_UPDATES = ("add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas")
_ACCESSES = {"ld": "read", "ldu": "read", "st": "write", "atom": "atomic", "red": "atomic"}
_UNCACHED = {"volatile", "relaxed", "acquire", "cg", "cv"}
_EXPRESSIONS = {
    "add": "{0} + {1}", "sub": "{0} - {1}", "mul": "{0} * {1}", "neg": "-{0}",
    "fma": "fused({0}, {1}, {2})", "and": "{0} & {1}", "or": "{0} | {1}", "xor": "{0} ^ {1}",
    "min": "least({0}, {1})", "max": "most({0}, {1})", "copysign": "copysign({1}, {0})",
    "rcp": "1 / {0}", "sqrt": "sqrt({0})", "rsqrt": "rsqrt({0})", "ex2": "exp2({0})",
    "lg2": "log2({0})", "sin": "sin({0})", "cos": "cos({0})", "tanh": "tanh({0})",
    "shl": "shl({0}, {raw[1]})", "shr": "shr({0}, {raw[1]})", "prmt": "prmt({0}, {1}, {2})",
    "bfe": "bfe({0}, {raw[1]}, {raw[2]})", "bfi": "bfi({0}, {1}, {raw[2]}, {raw[3]})",
    "popc": "__popcll({0})", "clz": "__clzll({0}) - 64 + {width}",
    "brev": "__brevll({0}) >> (64 - {width})",
}  # fmt: skip
_ON_FLOATS = {"div": "{0} / {1}", "abs": "fabs({0})", "mad": _EXPRESSIONS["fma"]}
_ON_INTEGERS = {
    "div": "{1} ? (s128){0} / {1} : -1", "rem": "{1} ? (s128){0} % {1} : -1",
    "abs": "{0} < 0 ? -{0} : {0}", "not": "{width} == 1 ? !{0} : ~{0}",
}  # fmt: skip


class Instruction:
    """`operands` are C++ already; one in braces is a list, and one in brackets has lost them."""

    def __init__(self, opcode, operands):
        self.name, *self.words = (word.partition("::")[0] for word in opcode.split("."))
        self.types = [word for word in self.words if _TYPE.fullmatch(word)]
        self.type = self.types[-1] if self.types else None
        self.width = int(self.type.lstrip("busf")) if self.type not in (None, "pred") else 1
        self.operands = operands

    def code(self):
        code = getattr(self, f"_{self.name}", self._arithmetic)()
        if mode := self._choice(_ROUNDING):
            return f"fesetround({mode}); {code}; fesetround(0)"
        return code

    def counters(self, site):
        """C++ that counts this instruction, unless `ptxas` usually makes nothing of it."""
        if self.name in ("mov", "cvta") or "param" in self.words:
            return ""
        code = "++_machine->instructions; "
        if self.name == "ldmatrix":
            rows = f"_machine->lane < {8 * len(self._listed(0))}"
            row = f"_in_shared({self.operands[1]}, 1)"
            return f"{code}if ({rows}) note({site}, Access::read, {row}, 16); "
        if self.name == "cp" and "shared" in self.words:
            target, source, size, read = self._copy()
            code += f"if ({read}) note({site}, Access::read, (void *)({source}), {size}); "
            return f"{code}note({site}, Access::write, _in_shared({target}, 1), {size}); "
        if self.name not in _ACCESSES or {"const", "local"} & set(self.words):
            return code
        address, data = self.operands[:2] if self.name in ("st", "red") else self.operands[1::-1]
        count = len(data) if isinstance(data, list) else 1
        kind = _ACCESSES[self.name]
        if kind == "read" and _UNCACHED & set(self.words):
            kind = "uncached_read"
        pointer = self._pointer(address, "u8", count)
        return f"{code}note({site}, Access::{kind}, {pointer}, {count * self.width // 8}); "

    def _choice(self, table):
        return next((table[word] for word in self.words if word in table), None)

    def _read(self, operand, kind=None):
        kind = kind or self.type
        if kind not in ("f32", "f64"):
            return f"(({kind})({operand}))"
        value = f"__builtin_bit_cast({kind}, (u{kind[1:]})({operand}))"
        return f"ftz({value})" if "ftz" in self.words else value

    def _write(self, value, kind=None):
        kind = kind or self.type
        value = f"({kind})({value})"
        if kind in ("f32", "f64"):
            value = f"least(most({value}, ({kind})0), ({kind})1)" if "sat" in self.words else value
            value = f"bits({'ftz' * ('ftz' in self.words)}({value}))"
        return f"{self.operands[0]} = {value}"

    def _values(self):
        return [self._read(operand) for operand in self.operands[1:]]

    def _arithmetic(self):
        is_float = self.type in ("f32", "f64")
        if not is_float and self.name in ("add", "addc", "sub", "subc", "mul", "mad", "madc"):
            return self._with_carry()
        table = _EXPRESSIONS | (_ON_FLOATS if is_float else _ON_INTEGERS)
        if self.name not in table or self.type in ("f16", "bf16", None):
            raise NotImplementedError(f"the PTX instruction {self.name}.{'.'.join(self.words)}")
        text = table[self.name].format(*self._values(), raw=self.operands[1:], width=self.width)
        if "NaN" in self.words:
            text = "{0} != {0} || {1} != {1} ? {0} + {1} : ".format(*self._values()) + text
        return self._write(text)

    def _with_carry(self):
        terms, kind, unsigned = self._values(), self.type, f"u{self.width}"
        if self.name[0] == "m":
            wide = f"{kind[0]}{2 * self.width}"
            product = f"(({wide}){terms[0]} * {terms[1]} >> {self.width * ('hi' in self.words)})"
            terms = [product, *self.operands[3:]]
            if "wide" in self.words:
                return self._write(" + ".join(terms), wide)
        terms += ["carry"] * self.name.endswith("c")
        total = (" - " if self.name[0] == "s" else " + ").join(f"({unsigned}){t}" for t in terms)
        if "cc" not in self.words:
            return self._write(total)
        return f"u128 total = (u128){total}; carry = total >> {self.width}; {self._write('total')}"

    def _mov(self):
        target, source = self.operands
        if isinstance(source, list):
            step = self.width // len(source)
            parts = (f"(u64)(u{step})({part}) << {step * i}" for i, part in enumerate(source))
            return f"{target} = {' | '.join(parts)}"
        if isinstance(target, list):
            step = self.width // len(target)
            return "; ".join(f"{t} = (u64){source} >> {step * i}" for i, t in enumerate(target))
        return f"{target} = {source}"

    def _selp(self):
        return "{0} = {3} ? {1} : {2}".format(*self.operands)

    def _setp(self):
        (a, b, *_), test = self._values(), self.words[0]
        unordered = f"({a} != {a} || {b} != {b})"
        if test in ("nan", "num"):
            result = "!" * (test == "num") + unordered
        else:
            result = f"{a} {_COMPARISONS[test[:2]]} {b}"
            if self.type[0] == "f":
                result = f"{unordered} ? {int(test[2:] == 'u')} : {result}"
        if joint := self._choice({"and": "&", "or": "|", "xor": "^"}):
            result = f"({result}) {joint} {self.operands[3]}"
        return f"{self.operands[0]} = {result}"

    def _cvt(self):
        if {"f16x2", "bf16x2", "tf32"} & set(self.words):
            return (
                f"_ptx_cvt_{'_'.join(self.words)}({self.operands[0]}, {', '.join(self._values())})"
            )
        to, source = self.types
        value = self._read(self.operands[1], source)
        if source == "f16":
            value = f"from_half({value})"
        elif source == "bf16":
            value, source = f"from_bfloat16({value})", "f32"
        if whole := self._choice(_TO_WHOLE):
            value = f"{whole}{'f' * (source != 'f64')}({value})"
        if to == "f16":
            value = f"to_half({value})"
        elif to == "bf16":
            assert source == "f32" and "rn" in self.words
            value = f"_to_bfloat16({value})"
        elif source[0] == "f" and to[0] != "f":
            value = f"_saturated<{to}>({value})"
        return self._write(value, to)

    def _cvta(self):
        shift = f" {'-' if 'to' in self.words else '+'} SHARED_BASE" * ("shared" in self.words)
        return f"{self.operands[0]} = {self.operands[1]}{shift}"

    def _isspacep(self):
        assert self.words == ["local"]
        return f"{self.operands[0]} = __isLocal((void *){self.operands[1]})"

    def _shf(self):
        low, high, count = self._values()
        count = f"({count} & 31)" if "wrap" in self.words else f"min({count}, 32u)"
        shift = f"<< {count} >> 32" if "l" in self.words else f">> {count}"
        return self._write(f"((u64){high} << 32 | {low}) {shift}")

    def _bfind(self):
        assert self.type[0] == "u"
        (value,) = self._values()
        top = f"63 - __clzll({value})"
        place = f"{self.width - 1} - ({top})" if "shiftamt" in self.words else top
        return self._write(f"{value} ? {place} : -1", "u32")

    def _pointer(self, address, kind, count=1):
        if "shared" in self.words:
            address = f"SHARED_BASE + (u32)({address})"
        if "param" in self.words:
            return f"({kind} *)({address})"
        return f"at<{kind}>({address}, {count * self.width // 8})"

    def _access(self, registers, address, form):
        registers = registers if isinstance(registers, list) else [registers]
        pointer = self._pointer(address, self.type.replace("f", "u"), len(registers))
        return f"auto p = {pointer}; " + "; ".join(map(form.format, registers, range(4)))

    def _ld(self):
        may_spin = bool({"volatile", "relaxed", "acquire"} & set(self.words))
        return "_machine->yield(); " * may_spin + self._access(*self.operands, "{0} = p[{1}]")

    def _st(self):
        return self._access(*self.operands[::-1], "p[{1}] = {0}")

    def _atom(self):
        pointer, values = self._pointer(self.operands[1], self.type), ", ".join(self._values()[1:])
        operation = self._choice({name: name for name in _UPDATES})
        if operation == "add":
            return self._write(f"atomic_add({pointer}, {values}, {int('shared' in self.words)})")
        name = _ATOMICS.get(operation, operation.capitalize())
        return self._write(f"atomic{name}({pointer}, {values})")

    def _red(self):
        self.operands = ["sink", *self.operands]
        return self._atom()

    def _shfl(self):
        target, value, lane, clamp, mask = self.operands
        call = f"{self._choice(_SHUFFLES)}({mask}, (u32){value}, {lane}, 32 - ({clamp} >> 8))"
        target, _, is_inside = target.partition("|")
        place, last = f"(_machine->lane & (31 - ({clamp} >> 8)))", f"31 - ({clamp} >> 8)"
        test = self._choice({"up": f"{place} >= {lane}", "down": f"{place} + {lane} <= {last}"})
        return f"{is_inside or 'sink'} = {test or 1}; {target} = {call}"

    def _vote(self):
        target, test, mask = self.operands
        return f"{target} = {self._choice(_VOTES)}({mask}, {test})"

    def _listed(self, at):
        return self.operands[at] if isinstance(self.operands[at], list) else [self.operands[at]]

    def _mma(self):
        registers = ", ".join(each for group in self.operands for each in group)
        return f"_ptx_mma_{'_'.join(self.words)}({registers})"

    def _ldmatrix(self):
        assert {"m8n8", "shared", "b16"} <= set(self.words)
        transposes, registers = int("trans" in self.words), ", ".join(self._listed(0))
        return f"_ldmatrix({transposes}, {self.operands[1]}, {registers})"

    def _copy(self):
        """The target, the source, and the bytes that are written and that are read."""
        return (*self.operands, self.operands[2])[:4]

    def _cp(self):
        if "shared" in self.words:
            return "_copy_async({}, (void *)({}), {}, {})".format(*self._copy())
        return f"_ptx_cp_{'_'.join(self.words)}({', '.join(self.operands)})"

    def _nanosleep(self):
        return "_machine->yield()"

    def _bar(self):
        if "red" in self.words:
            assert "or" in self.words
            target, _, test = self.operands
            steps = "static bool any", "any = false", f"any |= {test}", f"{target} = any"
            return "; __syncthreads(); ".join(steps)
        return f"__syncwarp({self.operands[0]})" if "warp" in self.words else "__syncthreads()"

    def _membar(self):
        return "__threadfence()"

    def _bra(self):
        return f"goto {self.operands[0]}"

    def _ret(self):
        return "return"

    def _exit(self):
        return "_ptx_exit()"

    def _trap(self):
        return "__trap()"

    _barrier, _fence, _ldu = _bar, _membar, _ld
