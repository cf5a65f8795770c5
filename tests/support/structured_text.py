"""Runs a function block of Structured Text (IEC 61131-3) scan by scan. It knows what examples/plc uses, and no more."""

import operator
import re

# Of the standard's keywords and standard functions, those that could pass for a variable's name; and S7-SCL's two.
_RESERVED = """ACTION ADD AT BY CLASS CONSTANT DATE DO DT EN ENO EXIT FINAL FIND FROM INTERNAL INTERVAL LEFT LEN LIMIT
    MAX METHOD MID MIN MOD MOVE ON PRIORITY PROGRAM REF RESOURCE RETAIN RETURN RIGHT RS SEL SINGLE SR STEP TASK TIME TO
    TOD TRANSITION TYPE WITH WORD COUNTER TIMER"""
_TOKEN = re.compile(r"\(\*.*?\*\)|(T#\d+S|[A-Z_]\w*(?:\.\w+)?|\d+|:=|<>|\S)", re.DOTALL)
_LEVELS = [{"OR": operator.or_}, {"AND": operator.and_}, {"=": operator.eq, "<>": operator.ne}, {"+": operator.add}]
_HOLDS = {
    "BOOL": lambda value: isinstance(value, bool),
    "INT": lambda value: type(value) is int and -(2**15) <= value < 2**15,
    "UINT": lambda value: type(value) is int and 0 <= value < 2**16,
    "UDINT": lambda value: type(value) is int and 0 <= value < 2**32,
    "REAL": lambda value: isinstance(value, float),
    "TIME": lambda value: type(value) is int,  # milliseconds
}


class FunctionBlock:
    """`scan(now, Input=...)` runs it once, at `now` milliseconds. `block["Name"]` is a variable."""

    def __init__(self, text):
        self._tokens = [token for token in _TOKEN.findall(text.upper()) if token]
        self._values, self._types, self._since = {}, {}, {}
        self._take("FUNCTION_BLOCK"), self._take()
        while self._skip("VAR_INPUT") or self._skip("VAR_OUTPUT") or self._skip("VAR"):
            while not self._skip("END_VAR"):
                self._declare()
        self._body = self._statements()
        self._take("END_FUNCTION_BLOCK")
        assert not self._tokens

    def __getitem__(self, name):
        return self._values[name.upper()]

    def __setitem__(self, name, value):
        assert _HOLDS[self._types[name.upper()]](value), f"{name} cannot hold {value!r}"
        self._values[name.upper()] = value

    def scan(self, now, **inputs):
        self._now = now
        for name, value in inputs.items():
            self[name] = value
        self._body()

    def _take(self, *expected):
        token = self._tokens.pop(0)
        assert not expected or token in expected, f"found {token} in place of {expected}"
        return token

    def _skip(self, token):
        return self._tokens[0] == token and self._take()

    def _declare(self):
        name, _, kind = self._take(), self._take(":"), self._take("TON", *_HOLDS)
        assert name not in _RESERVED.split(), f"{name} is a reserved word"
        if kind == "TON":
            name, kind = f"{name}.Q", "BOOL"
        self._types[name] = kind
        self[name] = self._expression()() if self._skip(":=") else {"BOOL": False, "REAL": 0.0}.get(kind, 0)
        self._take(";")

    def _statements(self):
        found = []
        while not re.fullmatch(r"END_\w+|ELSIF|\d+", self._tokens[0]):
            found.append(self._statement())
            self._take(";")
        return lambda: [statement() for statement in found]

    def _statement(self):
        word = self._take()
        if word == "IF":
            branches = []
            while not branches or self._skip("ELSIF"):
                condition, _ = self._expression(), self._take("THEN")
                branches.append((condition, self._statements()))
            self._take("END_IF")
            return lambda: next((body for condition, body in branches if condition()), list)()
        if word == "CASE":
            selector, _, cases = self._expression(), self._take("OF"), {}
            while not self._skip("END_CASE"):
                label, _ = int(self._take()), self._take(":")
                cases[label] = self._statements()
            return lambda: cases.get(selector(), list)()
        if self._skip("("):
            running, preset = self._argument("IN", ","), self._argument("PT", ")")
            return lambda: self._time(word, running(), preset())
        self._take(":=")
        value = self._expression()
        return lambda: self.__setitem__(word, value())

    def _argument(self, name, end):
        self._take(name), self._take(":=")
        value, _ = self._expression(), self._take(end)
        return value

    def _time(self, timer, running, preset):
        """TON: Q turns true once IN has been true for PT."""
        if not running:
            self._since.pop(timer, None)
        self[f"{timer}.Q"] = running and self._now - self._since.setdefault(timer, self._now) >= preset

    def _expression(self, level=0):
        if level == len(_LEVELS):
            return self._operand()
        first, rest = self._expression(level + 1), []
        while self._tokens[0] in _LEVELS[level]:
            rest.append((_LEVELS[level][self._take()], self._expression(level + 1)))

        def evaluate():
            value = first()
            for apply, operand in rest:
                value = apply(value, operand())
            return value

        return evaluate

    def _operand(self):
        token = self._take()
        if token == "NOT":
            operand = self._operand()
            return lambda: not operand()
        if token == "(":
            inner, _ = self._expression(), self._take(")")
            return inner
        if token in self._types:
            return lambda: self[token]
        if token in ("TRUE", "FALSE"):
            return lambda: token == "TRUE"
        number = int(token[2:-1]) * 1000 if token.startswith("T#") else int(token)
        return lambda: number
