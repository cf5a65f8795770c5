"""The address space (Part 3). A variable is a view of a tag, and holds no value of its own."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.users import Role
from opcua_onnx.core.tag import Clock, Tag
from opcua_onnx.ua.stack.encoding.binary import VARIANT, NodeId, node_id, to_asyncua
from opcua_onnx.ua.stack.space.comparing import ArrayComparisons
from opcua_onnx.ua.stack.space.handlers import Call, Saving, WriteBatch

OBJECT, VARIABLE, METHOD, OBJECT_TYPE, VARIABLE_TYPE, REFERENCE_TYPE, DATA_TYPE = (1 << bit for bit in range(7))
VALUE, EVENT_NOTIFIER = 13, 12  # attribute ids
POLLED_INTERVAL = 0.1  # seconds: the fastest that a polled variable is sampled

ORGANIZES = node_id(ObjectIds.Organizes)
OBJECTS_FOLDER, FOLDER_TYPE = ObjectIds.ObjectsFolder, ObjectIds.FolderType
BASE_DATA_VARIABLE_TYPE = ObjectIds.BaseDataVariableType
HAS_COMPONENT = node_id(ObjectIds.HasComponent)
HAS_PROPERTY = node_id(ObjectIds.HasProperty)
HAS_SUBTYPE = node_id(ObjectIds.HasSubtype)
HAS_NOTIFIER = node_id(ObjectIds.HasNotifier)
HAS_TYPE_DEFINITION = node_id(ObjectIds.HasTypeDefinition)
HAS_MODELLING_RULE = node_id(ObjectIds.HasModellingRule)
AGGREGATING = (HAS_COMPONENT, HAS_PROPERTY, ORGANIZES)


class EventData(Protocol):
    """What a notifier's subscribers can read of an event."""

    kind: "Node"
    fields: dict[str, tuple[int, Any]]  # by name: the built-in type and the value

    def encoded(self, name: str) -> bytes:
        """A field as a Variant; null if this event has none of that name."""


class Reference(NamedTuple):
    """A reference, as seen from one of its two nodes."""

    kind: NodeId
    forward: bool
    target: "Node"


_reference = functools.partial(tuple.__new__, Reference)  # twice as fast as its constructor, and each model has 300


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """An object or a type, and what the other node classes have in common."""

    id: NodeId
    namespace: int  # of the BrowseName
    name: str
    description: str = ""
    node_class: int = OBJECT
    references: dict[Reference, None] = field(default_factory=dict)  # an ordered set
    type_definition: "Node | None" = None
    attributes: dict[int, Any] | None = None  # those that only types have, as asyncua's variants
    event_sinks: dict[Callable[[EventData], None], None] | None = None  # None unless it is an event notifier
    notifiers: tuple[
        "Node", ...
    ] = ()  # those that refer to it by HasNotifier, which are slow to find in a large folder
    successor: "Self | None" = field(default=None, init=False)  # the node that has taken over its NodeId

    def current(self) -> Self:
        """For whoever has held this node while it may have been replaced."""
        node = self
        while node.successor:
            node = node.successor
        return node

    def targets(self, *kinds: NodeId, forward: bool = True) -> Iterator["Node"]:
        return (target for kind, direction, target in self.references if direction == forward and kind in kinds)

    def child(self, name: str) -> "Node | None":
        return next((child for child in self.targets(*AGGREGATING) if child.name == name), None)

    def lineage(self) -> Iterator["Node"]:
        """This type, then its supertypes."""
        node: Node | None = self
        while node:
            yield node
            node = next(node.targets(HAS_SUBTYPE, forward=False), None)

    def __repr__(self) -> str:
        return str(to_asyncua(self.id).to_string())


@dataclass(frozen=True, slots=True)
class Writable:
    """How a variable takes writes. Type and rank have been checked before a function here is called."""

    role: Role
    write: Callable[[Any, int, int, WriteBatch], Saving | None]  # value, status, SourceTimestamp; raises ServiceError
    write_range: Callable[[int, Any, int, int, WriteBatch], None] | None = None  # the first index, then the same
    takes: Callable[[int], bool] | None = None  # whether an array of this length will do
    length: int | None = None  # for the message when it will not
    matrix: tuple[int, ...] | None = None
    keeps_status: bool = False
    is_retained: bool = False  # `write` gives a Saving. The write is answered and audited when that has ended
    order: int = 0  # within a request; data is 0, and commands come after it


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class Variable(Node):
    """A variable or a variable type. Its value, status and timestamps are its tag's."""

    node_class: int = VARIABLE
    tag: Tag
    data_type: NodeId
    kind: int = VARIANT  # the built-in type; a tag that holds asyncua's variants has VARIANT
    rank: int = -1
    dimensions: tuple[int, ...] | None = None
    writable: Writable | None = None
    refresh: Callable[[], None] | None = None  # brings the tag up to date before it is read
    polled: bool = False  # it changes only when refreshed
    eu_range: tuple[float, float] | None = None
    comparisons: ArrayComparisons | None = None  # shared by its monitored items, once one has seen two arrays
    _watchers: dict[Callable[[], None], None] = field(default_factory=dict, init=False)

    def watch(self, changed: Callable[[], None]) -> None:
        """Call `changed` whenever the tag is set, and when another tag takes its place."""
        self._watchers[changed] = self.tag.watchers[changed] = None

    def unwatch(self, changed: Callable[[], None]) -> None:
        self._watchers.pop(changed, None)
        self.tag.watchers.pop(changed, None)
        if not self._watchers:
            self.comparisons = None

    def show(self, tag: Tag) -> None:
        """Become a view of another tag, of the same type. Subscribers follow, and the old tag is left as it is."""
        for changed in self._watchers:
            self.tag.watchers.pop(changed, None)
            tag.watchers[changed] = None
        self.tag = tag
        for changed in self._watchers:
            changed()

    def hand_over(self, successor: Self) -> None:
        """Its subscribers become the successor's."""
        self.successor = successor
        for changed in list(self._watchers):
            self.unwatch(changed)
            successor.watch(changed)
            changed()


@dataclass(frozen=True, slots=True)
class Argument:
    """An input or output argument of a method. `kind` is its built-in type."""

    name: str
    kind: int
    description: str
    is_array: bool = False
    length: int = 0  # 0: not fixed
    takes: Callable[[int], bool] | None = None
    matrix: tuple[int, ...] | None = None


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class Method(Node):
    """A method: its arguments, the role that may call it, and the handler that answers."""

    node_class: int = METHOD
    inputs: tuple[Argument, ...] = ()
    outputs: tuple[Argument, ...] = ()
    role: Role = Role.OPERATOR
    audited: bool = False
    handler: Callable[[Call], None] | None = None
    owner: Node | None = None
    declaration: "Method | None" = None  # on the type


class Turnover(NamedTuple):
    """The nodes that have gone and come within one `AddressSpace.replacing`."""

    removed: dict[NodeId, tuple[Node, Node | None]]  # each with the parent that it had
    added: list[Node]


class AddressSpace:
    """All the nodes of one server, by NodeId."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.nodes: dict[NodeId, Node] = {}
        self._turnover: Turnover | None = None

    def standard(self, number: int) -> Node:
        return self.nodes[node_id(number)]

    def add(self, node: Node, parent: Node | None = None, reference: NodeId = HAS_COMPONENT) -> None:
        if self.nodes.setdefault(node.id, node) is not node:
            raise ValueError(f"two nodes have the NodeId {node!r}")
        if self._turnover:
            self._turnover.added.append(node)
        if parent:
            self.link(parent, reference, node)

    def link(self, source: Node, kind: NodeId, target: Node) -> None:
        source.references[_reference((kind, True, target))] = None
        if kind == HAS_TYPE_DEFINITION:
            source.type_definition = target
        elif kind != HAS_MODELLING_RULE:  # these two would give one node a reference to most others
            target.references[_reference((kind, False, source))] = None
            if kind == HAS_NOTIFIER and source not in target.notifiers:
                target.notifiers += (source,)

    def remove(self, node: Node) -> None:
        """Delete a node with all below it. Subscribers of a variable see BadNodeIdUnknown; its tag is left as it is.

        A monitored item may hold the node for long afterwards, so the node lets go of all that it refers to.
        """
        if self.nodes.get(node.id) is not node:
            return
        del self.nodes[node.id]
        for child in list(node.targets(*AGGREGATING)):
            self.remove(child)
        parent = next(node.targets(*AGGREGATING, forward=False), None)
        references, node.references, node.notifiers = node.references, {}, ()
        for kind, forward, other in references:
            other.references.pop(Reference(kind, not forward, node), None)
            if kind == HAS_NOTIFIER:
                other.notifiers = tuple(each for each in other.notifiers if each is not node)
        if self._turnover and node.id not in self._turnover.removed:
            self._turnover.removed[node.id] = node, parent
        else:
            self._abandon(node)

    @contextlib.contextmanager
    def replacing(self) -> Iterator[Turnover]:
        """The subscribers of a node that is removed in the block move to one that is added with the same NodeId.

        Not if its built-in type or its rank is another, since their filters and queues are made for those.
        """
        self._turnover = turnover = Turnover({}, [])
        try:
            yield turnover
        finally:
            self._turnover = None
            for old, _ in turnover.removed.values():
                new = self.nodes.get(old.id)
                if isinstance(old, Variable):
                    if isinstance(new, Variable) and (new.kind, new.rank) == (old.kind, old.rank):
                        old.hand_over(new)
                elif new and type(new) is type(old):
                    old.successor = new
                    if old.event_sinks and new.event_sinks is not None:
                        new.event_sinks.update(old.event_sinks)
                self._abandon(old)

    def _abandon(self, node: Node) -> None:
        if node.event_sinks is not None:
            node.event_sinks.clear()  # an EventSource shares this dictionary
            node.event_sinks = None
        if isinstance(node, Variable):
            node.refresh = node.writable = None
            unknown = Tag(None, self.clock.wall())
            unknown.status_code = StatusCodes.BadNodeIdUnknown
            node.show(unknown)
        elif isinstance(node, Method):
            node.handler = None
