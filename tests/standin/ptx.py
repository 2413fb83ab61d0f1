"""PTX as C++, so that the stand-in can run what NVIDIA's optimiser and maths library made."""

import re

from tests.standin.instructions import Instruction

_NOISE = re.compile(r"//.*|^\s*\.(?:loc|file|version|target|address_size)\b.*", re.MULTILINE)
_HEAD = r"[.\w\s]*?\.(?:func|entry)\s*(?:\((?P<result>[^)]*)\))?\s*(?P<name>[\w$]+)"
_HEAD += r"\s*(?:\((?P<params>[^)]*)\))?[^;{]*(?P<end>[;{])"
_PIECE = re.compile(rf"\s*(?:{_HEAD}|(?P<brace>[{{}}])|(?P<label>[\w$]+):(?!:)|(?P<text>[^;]+);)")
_VARIABLE = re.compile(
    r"\.(?P<space>global|const|shared|local|param)\s+(?:\.align (?P<align>\d+)\s+)?"
    r"\.(?P<type>\w+)\s+(?P<name>[\w$]+)(?:\[(?P<count>\d*)\])?\s*(?:=\s*(?P<value>.*))?",
    re.DOTALL,
)
_CALL = re.compile(r"\s*(?:\((.*?)\),)?\s*([\w$]+)(.*)", re.DOTALL)
_NAME = re.compile(r"(?<![\w$])[%$A-Za-z_][\w$]*(?:\.[xyz])?")
_SPECIAL = {"%laneid": "_machine->lane", "_": "sink", "WARP_SZ": "32"}
_SPECIAL |= {
    "%lanemask_le": "((2u << _machine->lane) - 1)",
    "%lanemask_ge": "(~0u << _machine->lane)",
}
_SPECIAL |= {
    f"%{register}.{axis}": f"{name}.{axis}"
    for register, name in {
        "tid": "threadIdx", "ntid": "blockDim", "ctaid": "blockIdx", "nctaid": "gridDim"
    }.items()
    for axis in "xyz"
}  # fmt: skip


def translate(ptx, counts=False):
    """Each kernel becomes `ptx_NAME(void **arguments)`; variables keep their symbols.

    With `counts`, the code tells the driver of each instruction and each access to memory.
    """
    return _Translator().run(_NOISE.sub("", ptx.partition(".section")[0]), counts)


def _own(name):
    return "ptx_" + name.replace("%", "$")


class _Translator:
    def __init__(self):
        self._addresses = dict(_SPECIAL)

    def run(self, ptx, counts):
        lines, pieces, sites, heads = ['#include "ptx.h"'], [], {}, {}
        while piece := _PIECE.match(ptx, pieces[-1].end() if pieces else 0):
            pieces.append(piece)
        if counts:
            from tests.standin.sites import number

            sites, heads = number(pieces)
        for at, piece in enumerate(pieces):
            if piece["name"]:
                lines.append(self._head(piece))
            elif piece["label"]:
                lines.append(f"{_own(piece['label'])}:;")
            else:
                lines.append(piece["brace"] or self._statement(piece["text"], sites.get(at)))
            if at in heads:
                lines.append(f"note_loop({heads[at]});")
        return "\n".join(lines)

    def _head(self, head):
        listed = f"{head['result'] or ''},{head['params'] or ''}"
        names = [_own(name) for name in re.findall(r"([\w$]+)(?:\[\d+\])?\s*(?:,|$)", listed)]
        opening = "{ bool carry; u64 sink;" if head["end"] == "{" else ";"
        if ".entry" not in head[0]:
            return f"void {_own(head['name'])}({', '.join(f'u64 {n}' for n in names)}){opening}"
        copies = "".join(f" u64 {name} = (u64)arguments[{i}];" for i, name in enumerate(names))
        return f"void {_own(head['name'])}(void **arguments){opening}{copies}"

    def _statement(self, text, site):
        text = text.strip()
        if text.startswith(".pragma"):
            return ""
        if found := re.match(r"\.reg\s*\.(\w+)\s+(.*)", text, re.DOTALL):
            names = [name.strip() for name in found[2].split(",")]
            if many := re.fullmatch(r"(.*)<(\d+)>", names[0]):
                names = [f"{many[1]}{number}" for number in range(int(many[2]))]
            return f"{found[1].replace('f', 'u').replace('s', 'u')} {', '.join(map(_own, names))};"
        if text.startswith("."):
            return self._variable(_VARIABLE.search(text))
        guard, opcode, rest = re.match(r"(?:@(\S+)\s+)?([\w.:]+)(.*)", text, re.DOTALL).groups()
        if opcode.startswith("call"):
            result, name, given = _CALL.match(rest).groups()
            arguments = ", ".join(map(self._operand, _NAME.findall(f"{result or ''} {given}")))
            code = f"{_own(name)}({arguments})"
        else:
            operands = re.findall(r"\{[^}]*\}|[^,\s][^,]*", rest)
            instruction = Instruction(opcode, [self._operand(each.strip()) for each in operands])
            code = ("" if site is None else instruction.counters(site)) + instruction.code()
        return f"{f'if ({self._operand(guard)}) ' if guard else ''}{{ {code}; }}"

    def _variable(self, found):
        name, space = found["name"], found["space"]
        own, kind = _own(name), found["type"].replace("f", "u")
        if found["count"] == "":
            self._addresses[name] = "((u64)_dynamic_shared - SHARED_BASE)"
            return ""
        self._addresses[name] = f"((u64){own}{' - SHARED_BASE' * (space == 'shared')})"
        text = f"{kind} {own}[{found['count'] or 1}]"
        alignment = f"__align__({found['align'] or 16})"
        if space in ("global", "const"):
            values = ", ".join(map(self._operand, (found["value"] or "0").strip("{}").split(",")))
            return f'{text} asm("{name.replace("$", "_S")}") {alignment} = {{{values}}};'
        return f"{'__shared__ ' * (space == 'shared')}{text} {alignment};"

    def _operand(self, text):
        if text.startswith("{"):
            return [self._operand(part.strip()) for part in text[1:-1].split(",")]
        text = re.sub(r"\b0[fFdD]([0-9A-Fa-f]{8,16})\b", r"0x\1", text.strip("[] "))
        return _NAME.sub(lambda name: self._addresses.get(name[0]) or _own(name[0]), text)
