"""A formula's text as a tree that holds only the closed list of constructs. Nothing is ever executed as Python."""

import ast
import re

from opcua_onnx.core.formulas.terms import FormulaError

MAX_LENGTH = 4000
MAX_DEPTH = 100

_ALLOWED = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Load, ast.List, ast.Tuple, ast.Subscript, ast.Slice),
    *(ast.Call, ast.keyword, ast.IfExp, ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.USub, ast.UAdd, ast.Not),
    *(ast.Invert, ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd),
    *(ast.BitOr, ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_NO_LOOPS = "a loop", "Operators and functions work on every element of a series by themselves."
_REFUSED: dict[type, tuple[str, str]] = {
    ast.BitXor: ("`^`", "Write ** for a power."),
    ast.MatMult: ("`@`", "Write sum(a * b)."),
    **dict.fromkeys((ast.LShift, ast.RShift), ("a shift", "Bit 3 of a word is Word // 2**3 % 2.")),
    **dict.fromkeys((ast.In, ast.NotIn), ("`in`", "Write x == a or x == b.")),
    **dict.fromkeys((ast.Is, ast.IsNot), ("`is`", "Write == or !=.")),
    **dict.fromkeys((ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp), _NO_LOOPS),
    **dict.fromkeys((ast.Set, ast.Dict), ("braces", "Write a list as [a, b].")),
    ast.NamedExpr: ("`:=`", "Name a step under `let`."),
}
_TEXT_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|#.*|\s""")
_PASTED = {"\u2212": "-", "\u2013": "-", "\u00d7": "*", "\u00b7": "*", "\u00f7": "/", "\u00b2": "**2", "\u2264": "<="}
_PASTED |= {"\u2265": ">=", "\u201c": '"', "\u201d": '"', "\u201e": '"', "\u2018": "'", "\u2019": "'"}


class Source:
    """A formula that has been parsed. Raises FormulaError."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            cause = f"the formula has {len(text):,} characters, and can have {MAX_LENGTH:,}"
            raise FormulaError(cause, "Name its steps under `let`, and keep long lists in `files`.", 1)
        # One line, on which everything keeps its column.
        line = _TEXT_OR_COMMENT.sub(lambda found: found[1] or " " * len(found[0]), text).replace("\r", "\n")
        self._line = line.lstrip()
        self._indent = len(line) - len(self._line)
        self.tree = self._parse()
        self._bytes = self._line.encode()  # the tree counts in these
        self._check(self.tree, self.tree, 1)

    def column(self, node: ast.expr | ast.keyword) -> int:
        return self._indent + len(self._bytes[: node.col_offset].decode()) + 1

    def text(self, node: ast.expr) -> str:
        """As it was typed. In the tree, Python has normalised names: the micro sign is a Greek mu, for one."""
        return self._bytes[node.col_offset : node.end_col_offset].decode()

    def _parse(self) -> ast.expr:
        if not self._line:
            raise FormulaError("the formula is empty", "Write one, such as mean(Pressure).", 1)
        if "\n" in self._line:
            column = self._indent + self._line.index("\n") + 1
            raise FormulaError("text in quotes has a line break", "Close the quotes on the same line.", column)
        try:
            return ast.parse(self._line, mode="eval").body
        except SyntaxError as error:
            position = min(error.offset or len(self._line) + 1, len(self._line) + 1) - 1
            cause = "the formula cannot be read: " + re.split(r"[.;] ", error.msg)[0]
            raise FormulaError(cause, self._remedy(position), self._indent + position + 1) from None
        except ValueError:
            raise FormulaError("the formula holds a NUL or half a character", "Type it again.", 1) from None
        except (RecursionError, MemoryError):  # how Python's parser says that its stack is full
            raise _too_deep(1) from None

    def _remedy(self, position: int) -> str:
        rest = self._line[position:]
        if rest[:1] in _PASTED:
            return f"Write {_PASTED[rest[0]]} in place of {rest[0]}."
        if re.match(r"=[^=]", rest):
            return "Write == to compare. A formula's name stands before the colon."
        return 'Write it as a Python expression. A datapoint whose name is not one word is tag("Oil Temp").'

    def _check(self, node: ast.AST, within: ast.expr, depth: int) -> None:
        if isinstance(node, ast.expr):
            within = node
            if depth > MAX_DEPTH:
                raise _too_deep(self.column(node))
        if not isinstance(node, _ALLOWED):
            other = f"`{self.text(within)[:40]}`", "Use only the operators and functions of docs/formulas.md."
            what, remedy = _REFUSED.get(type(node), other)
            raise FormulaError(f"a formula cannot have {what}", remedy, self.column(within))
        for child in ast.iter_child_nodes(node):
            self._check(child, within, depth + 1)


def _too_deep(column: int) -> FormulaError:
    return FormulaError(f"the formula is nested more than {MAX_DEPTH} deep", "Name its steps under `let`.", column)
