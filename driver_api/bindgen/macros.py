"""C macro expansion, within a budget of work so that no header can run away."""

from dataclasses import dataclass
from itertools import count

from clcuda.driver_api.bindgen.tokens import Token, is_name, spelled, tokenize

_MAX_ARGUMENT_DEPTH = 100


class Budget:
    """A count of steps; one is about one token or line handled."""

    def __init__(self, steps: int) -> None:
        self.limit = self.left = steps

    def spend(self, steps: int, at: Token) -> None:
        self.left -= steps
        if self.left < 0:
            raise at.error(f"macros and includes expand past the limit of {self.limit:,} steps")


@dataclass(slots=True)
class Macro:
    name: Token
    parameters: list[str] | None
    variadic: bool
    body: list[Token]

    @classmethod
    def parse(cls, tokens: list[Token], at: Token) -> "Macro":
        """Read what follows `#define`."""
        if not tokens or not is_name(tokens[0].text):
            raise at.error("#define needs a name")
        name, *body = tokens
        if not body or body[0].text != "(" or body[0].spaced:
            return cls(name, None, False, body)
        end = next((i for i, token in enumerate(body) if token.text == ")"), None)
        if end is None:
            raise at.error(f"the parameters of the macro {name.text} are never closed")
        listed = "".join(token.text for token in body[1:end])
        names = [word.removesuffix("...") or "__VA_ARGS__" for word in listed.split(",")]
        return cls(name, names if listed else [], listed.endswith("..."), body[end + 1 :])


class Expander:
    """Expands tokens, tracking for each one the macros that it came out of."""

    def __init__(self, macros: dict[str, Macro], budget: Budget) -> None:
        self._macros = macros
        self._budget = budget
        self._counter = count()

    def expand(self, tokens: list[Token], depth: int = 0, condition: bool = False) -> list[Token]:
        """In a `condition`, the operand of `defined` is left as it is."""
        if depth > _MAX_ARGUMENT_DEPTH and tokens:
            raise tokens[0].error(f"macro calls nest more than {_MAX_ARGUMENT_DEPTH} deep")
        done: list[Token] = []
        pending = tokens[::-1]
        while pending:
            token = pending.pop()
            macro = self._macros.get(token.text)
            if macro is None or token.text in token.hidden:
                done.append(self._computed(token))
                if condition and token.text == "defined":
                    while pending and done[-1].text in ("defined", "("):
                        done.append(pending.pop())
                continue
            hidden = token.hidden
            arguments: dict[str, list[Token]] = {}
            if macro.parameters is not None:
                if not pending or pending[-1].text != "(":
                    done.append(token)
                    continue
                arguments, close = self._arguments(macro, token, pending)
                hidden &= close.hidden
            hidden |= {token.text}
            body = self._substitute(macro, macro.body, arguments, token, depth)
            self._budget.spend((len(body) + 1) * (1 + len(hidden) // 32), token)
            for part in reversed(body):
                hide = hidden | part.hidden if part.hidden else hidden
                pending.append(Token(part.text, token.source, token.line, part.spaced, hide))
            if body:
                pending[-1].spaced = token.spaced
        return done

    def _computed(self, token: Token) -> Token:
        if token.text not in ("__LINE__", "__COUNTER__") or token.line == 0:
            return token
        return token.respelled(str(token.line if token.text == "__LINE__" else next(self._counter)))

    def _arguments(
        self, macro: Macro, call: Token, pending: list[Token]
    ) -> tuple[dict[str, list[Token]], Token]:
        names = macro.parameters or []
        values: list[list[Token]] = [[]]
        depth = 0
        pending.pop()
        while True:
            if not pending:
                raise call.error(f"the call of the macro {call.text} is never closed")
            token = pending.pop()
            if depth == 0 and token.text == ")":
                break
            depth += (token.text == "(") - (token.text == ")")
            if (
                depth == 0
                and token.text == ","
                and not (macro.variadic and len(values) == len(names))
            ):
                values.append([])
            else:
                values[-1].append(token)
        self._budget.spend(sum(map(len, values)) + len(values), call)
        if macro.variadic and len(values) == len(names) - 1:
            values.append([])
        if len(values) != len(names) and (names or values != [[]]):
            raise call.error(
                f"the macro {call.text} takes {len(names)} arguments, not {len(values)}"
            )
        return dict(zip(names, values, strict=False)), token

    def _substitute(
        self,
        macro: Macro,
        body: list[Token],
        arguments: dict[str, list[Token]],
        call: Token,
        depth: int,
    ) -> list[Token]:
        rest = macro.parameters[-1] if macro.variadic and macro.parameters else None
        if rest:
            body = _choose_optional(body, bool(arguments[rest]))
        result: list[Token] = []
        expanded: dict[str, list[Token]] = {}
        nothing = [call.respelled("")]  # an empty argument next to ##
        pasting = False
        index = 0
        while index < len(body):
            token = body[index]
            index += 1
            following = body[index].text if index < len(body) else ""
            if token.text == "##" and result:
                pasting = True
                continue
            if token.text == "#" and following in arguments:
                part = [token.respelled(_stringized(arguments[following]))]
                index += 1
            elif token.text not in arguments:
                part = [token]
            elif pasting or following == "##":
                part = arguments[token.text] or nothing
            else:
                if token.text not in expanded:
                    expanded[token.text] = self.expand(arguments[token.text], depth + 1)
                part = expanded[token.text]
            if part and part[0].spaced != token.spaced:
                first = part[0]
                part = [
                    Token(first.text, call.source, call.line, token.spaced, first.hidden),
                    *part[1:],
                ]
            if pasting and token.text == rest and result[-1].text == ",":
                if not arguments[token.text]:  # GNU C drops the comma of `, ## __VA_ARGS__`
                    result.pop()
            elif pasting:
                left = result.pop()
                pasted = tokenize(left.text + part[0].text, call.source, call.line) or [nothing[0]]
                pasted[0].spaced = left.spaced
                part = pasted + part[1:]
            pasting = False
            self._budget.spend(sum(len(made.text) for made in part) // 8 + len(part) // 4, call)
            result += part
        return [token for token in result if token.text]


def _stringized(tokens: list[Token]) -> str:
    return '"' + spelled(tokens).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _choose_optional(body: list[Token], keep: bool) -> list[Token]:
    """Resolve each `__VA_OPT__(...)`."""
    result, depth = [], 0
    tokens = iter(body)
    for token in tokens:
        if depth:
            depth += (token.text == "(") - (token.text == ")")
            if depth and keep:
                result.append(token)
        elif token.text == "__VA_OPT__":
            next(tokens, None)
            depth = 1
        else:
            result.append(token)
    return result
