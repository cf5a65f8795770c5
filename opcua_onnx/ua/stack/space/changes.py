"""Tells clients which nodes have come and gone, by a ModelChangeEvent of the Server object (Part 3, 9.32)."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from asyncua import ua
from asyncua.ua.object_ids import ObjectIds

from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.encoding.binary import NULL_ID, NodeId, to_asyncua
from opcua_onnx.ua.stack.space.events import Event, EventSource, Fields
from opcua_onnx.ua.stack.space.nodes import AGGREGATING, AddressSpace, Node

MAX_CHANGES = 500  # in one event. Past it only the topmost nodes are listed, and if they are too many, none

_NODE_ADDED, _NODE_DELETED, _REFERENCE_ADDED, _REFERENCE_DELETED, _DATA_TYPE_CHANGED = (1 << bit for bit in range(5))


class _Change(NamedTuple):
    kind: NodeId  # the node's type definition
    verb: int


def _kind(node: Node) -> NodeId:
    return node.type_definition.id if node.type_definition else NULL_ID


class ModelChanges:
    """Gathers the changes of several steps for one event."""

    def __init__(self, space: AddressSpace) -> None:
        self._space = space
        self._changes: dict[NodeId, _Change] = {}
        self._topmost: set[NodeId] = set()

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        """A node that is removed and added again within the block keeps its subscribers, and is no change."""
        space = self._space
        with space.replacing() as turnover:
            yield
        for identifier, (node, parent) in turnover.removed.items():
            if identifier not in space.nodes:
                self._note(node, _NODE_DELETED, parent and space.nodes.get(parent.id), _REFERENCE_DELETED)
            elif not node.successor:  # for a subscriber it is another node
                self._note(space.nodes[identifier], _NODE_DELETED | _NODE_ADDED | _DATA_TYPE_CHANGED, None, 0)
                self._topmost.add(identifier)
        new = {node.id: node for node in turnover.added if node.id in space.nodes and node.id not in turnover.removed}
        for node in new.values():
            parent = next(node.targets(*AGGREGATING, forward=False), None)
            self._note(node, _NODE_ADDED, None if parent and parent.id in new else parent, _REFERENCE_ADDED)

    def announce(self) -> None:
        changes, topmost, self._changes, self._topmost = self._changes, self._topmost, {}, set()
        server = self._space.standard(ObjectIds.Server)
        if not changes or not (source := EventSource(server)).is_heard:
            return
        if len(changes) > MAX_CHANGES:
            changes = {identifier: change for identifier, change in changes.items() if identifier in topmost}
        fields: Fields = {}
        if len(changes) <= MAX_CHANGES:
            listed = [
                ua.ModelChangeStructureDataType(to_asyncua(identifier), to_asyncua(kind), verb)
                for identifier, (kind, verb) in changes.items()
            ]
            fields["Changes"] = binary.VARIANT, ua.Variant(listed, ua.VariantType.ExtensionObject)
        number = ObjectIds.GeneralModelChangeEventType if fields else ObjectIds.BaseModelChangeEventType
        message = "Nodes have been added or removed."
        source.emit(Event(self._space.standard(number), server, self._space.clock.wall(), 100, message, fields))

    def _note(self, node: Node, verb: int, parent: Node | None, parents_verb: int) -> None:
        """`parent` is None unless it was there before, and still is."""
        self._changes[node.id] = _Change(_kind(node), verb)
        if parent:
            earlier = self._changes.get(parent.id, _Change(NULL_ID, 0))
            self._changes[parent.id] = _Change(_kind(parent), earlier.verb | parents_verb)
            self._topmost |= {node.id, parent.id}
