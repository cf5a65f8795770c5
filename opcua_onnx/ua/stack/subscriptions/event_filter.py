"""EventFilter (Part 4, 7.22.3) and its where clause (Part 4, 7.7)."""

import fnmatch
import functools
import operator
from collections.abc import Callable
from datetime import datetime
from typing import Any

from asyncua import ua
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.space.events import CONDITION_ID
from opcua_onnx.ua.stack.space.nodes import OBJECT_TYPE, VALUE, AddressSpace, EventData, Node

MAX_OPERANDS = 1000
MAX_TEXT = 1000
MAX_PATH = 4  # no event here has a deeper field

_Operand = Callable[[EventData, list[Any]], Any]  # given the event, and the results of the later elements


@functools.lru_cache(maxsize=256)
def _as_glob(pattern: str) -> str:
    translated, escaped, in_list = "", False, False
    for character in pattern:
        if in_list:
            translated += "!" if character == "^" and translated.endswith("[") else character
            in_list = character != "]"
        elif escaped or character in "*?":
            translated, escaped = translated + (f"[{character}]" if character in "*?[" else character), False
        elif character == "\\":
            escaped = True
        else:
            translated += {"%": "*", "_": "?"}.get(character, character)
            in_list = character == "["
    return translated


def _like(text: Any, pattern: Any) -> bool:
    return isinstance(text, str) and isinstance(pattern, str) and fnmatch.fnmatchcase(text, _as_glob(pattern))


def _and(first: Any, second: Any) -> bool | None:
    return False if first is False or second is False else (first is True and second is True) or None


def _or(first: Any, second: Any) -> bool | None:
    return True if first is True or second is True else False if first is False and second is False else None


def _integers(function: Callable[[int, int], int]) -> Callable[[Any, Any], int | None]:
    return lambda first, second: function(first, second) if type(first) is type(second) is int else None


_Op = ua.FilterOperator
# Each operator's function, its number of operands (0: two or more), and whether a null operand makes it null.
_OPERATORS: dict[int, tuple[Callable[..., Any], int, bool]] = {
    _Op.Equals: (operator.eq, 2, True),
    _Op.IsNull: (lambda value: value is None, 1, False),
    _Op.GreaterThan: (operator.gt, 2, True),
    _Op.LessThan: (operator.lt, 2, True),
    _Op.GreaterThanOrEqual: (operator.ge, 2, True),
    _Op.LessThanOrEqual: (operator.le, 2, True),
    _Op.Like: (_like, 2, True),
    _Op.Not: (lambda value: not value if isinstance(value, bool) else None, 1, True),
    _Op.Between: (lambda value, low, high: low <= value <= high, 3, True),
    _Op.InList: (lambda value, *listed: value is not None and value in listed, 0, False),
    _Op.And: (_and, 2, False),
    _Op.Or: (_or, 2, False),
    _Op.BitwiseAnd: (_integers(operator.and_), 2, True),
    _Op.BitwiseOr: (_integers(operator.or_), 2, True),
}


def _comparable(value: Any) -> Any:
    """A literal in the form that an event's field has."""
    if isinstance(value, ua.NodeId):
        return binary.from_asyncua(value)
    if isinstance(value, ua.LocalizedText):
        value = value.Text
    if isinstance(value, datetime):
        return (ua.datetime_to_win_epoch(value) - binary.TICKS_AT_1970) * 100
    if isinstance(value, str | bytes) and len(value) > MAX_TEXT:
        raise ServiceError(StatusCodes.BadFilterLiteralInvalid)
    return value if isinstance(value, int | float | str | bytes) else None


class FilterRefusedError(ServiceError):
    """Refuses a filter, with the EventFilterResult that says which clause is wrong."""

    def __init__(self, status: int, result: Any) -> None:
        super().__init__(status)
        self.result = result


class EventFilter:
    """A client's event filter, checked: which events pass, and which of their fields are sent."""

    def __init__(self, given: Any, space: AddressSpace, limits: Limits) -> None:
        if not isinstance(given, ua.EventFilter):
            wrong = StatusCodes.BadFilterNotAllowed if isinstance(given, ua.DataChangeFilter) else None
            raise ServiceError(wrong or StatusCodes.BadMonitoredItemFilterInvalid)
        elements = given.WhereClause.Elements
        operands = sum(len(element.FilterOperands or ()) for element in elements)
        if (
            not 0 < len(given.SelectClauses) <= limits.select_clauses
            or len(elements) > limits.where_clauses
            or operands > MAX_OPERANDS
        ):
            raise ServiceError(StatusCodes.BadEventFilterInvalid)
        self._space = space
        self._names: dict[Node, list[str]] = {}  # for each event type met, the field that each clause selects
        self._selected: list[tuple[Node | None, str]] = []
        self._where: list[_Operand] = []
        selects = [self._try(self._add_select, clause) for clause in given.SelectClauses]
        wheres = [self._try(self._add_element, element, index, len(elements)) for index, element in enumerate(elements)]
        self.result = None
        if any(selects) or any(wheres):
            self.result = ua.EventFilterResult(SelectClauseResults=[ua.StatusCode(status) for status in selects])
            self.result.WhereClauseResult.ElementResults = [
                ua.ContentFilterElementResult(ua.StatusCode(s)) for s in wheres
            ]
        if all(selects) or any(wheres):
            raise FilterRefusedError(StatusCodes.BadEventFilterInvalid, self.result)

    def passes(self, event: EventData) -> bool:
        results: list[Any] = [None] * len(self._where)
        for index in reversed(range(len(results))):  # an element refers to later ones only
            results[index] = self._where[index](event, results)
        return not results or results[0] is True

    def select(self, event: EventData) -> bytes:
        if event.kind not in self._names:
            lineage = list(event.kind.lineage())
            self._names[event.kind] = [name if kind in lineage else "" for kind, name in self._selected]
        return binary.encode_array([event.encoded(name) for name in self._names[event.kind]])

    def _try(self, add: Callable[..., None], *arguments: Any) -> int:
        try:
            add(*arguments)
        except ServiceError as error:
            return error.status
        return 0

    def _field(self, clause: Any) -> tuple[Node, str]:
        identifier = binary.from_asyncua(clause.TypeDefinitionId)
        kind = self._space.nodes.get(
            binary.node_id(ua.ObjectIds.BaseEventType) if identifier == binary.NULL_ID else identifier
        )
        if kind is None or kind.node_class != OBJECT_TYPE:
            raise ServiceError(StatusCodes.BadNodeIdUnknown if kind is None else StatusCodes.BadTypeDefinitionInvalid)
        if clause.IndexRange:
            raise ServiceError(StatusCodes.BadIndexRangeInvalid)
        path = clause.BrowsePath or ()
        if not path and clause.AttributeId == ua.AttributeIds.NodeId:  # Part 9, 5.5.2
            return kind, CONDITION_ID
        # Clients ask for the fields of every kind of alarm, whatever the server has. Those are null, and no error.
        if clause.AttributeId != VALUE or len(path) > MAX_PATH:
            return kind, ""
        return kind, "/".join((part.Name or "")[:64] for part in path)

    def _add_select(self, clause: Any) -> None:
        self._selected.append((None, ""))
        self._selected[-1] = self._field(clause)

    def _operand(self, operand: Any, index: int, count: int) -> _Operand:
        if isinstance(operand, ua.LiteralOperand):
            literal = _comparable(operand.Value.Value)
            return lambda event, results: literal
        if isinstance(operand, ua.ElementOperand) and index < operand.Index < count:
            return lambda event, results: results[operand.Index]
        if not isinstance(operand, ua.SimpleAttributeOperand):
            raise ServiceError(StatusCodes.BadFilterOperandInvalid)
        kind, name = self._field(operand)

        def field(event: EventData, results: list[Any]) -> Any:
            value = event.fields[name][1] if name in event.fields and kind in event.kind.lineage() else None
            return value if isinstance(value, int | float | str | bytes) else None

        return field

    def _add_element(self, element: Any, index: int, count: int) -> None:
        operands = [self._operand(operand, index, count) for operand in element.FilterOperands or ()]
        if element.FilterOperator == _Op.OfType:
            if len(operands) != 1:
                raise ServiceError(StatusCodes.BadFilterOperandCountMismatch)
            literal = element.FilterOperands[0]
            kind = (
                self._space.nodes.get(_comparable(literal.Value.Value))
                if isinstance(literal, ua.LiteralOperand)
                else None
            )
            if kind is None:
                raise ServiceError(StatusCodes.BadFilterOperandInvalid)
            self._where.append(lambda event, results: kind in event.kind.lineage())
            return
        if element.FilterOperator not in _OPERATORS:
            raise ServiceError(StatusCodes.BadFilterOperatorUnsupported)
        function, arity, strict = _OPERATORS[element.FilterOperator]
        if len(operands) != arity if arity else len(operands) < 2:
            raise ServiceError(StatusCodes.BadFilterOperandCountMismatch)

        def evaluate(event: EventData, results: list[Any]) -> Any:
            values = [operand(event, results) for operand in operands]
            try:
                return None if strict and None in values else function(*values)
            except TypeError:  # operands that do not convert compare as false
                return False

        self._where.append(evaluate)
