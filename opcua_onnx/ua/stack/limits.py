"""The bound on everything that a client can make the server hold. docs/security.md says what happens past each."""

from dataclasses import dataclass

MiB = 2**20


@dataclass(frozen=True, slots=True)
class Limits:
    """The bounds of one server. Sizes are in bytes."""

    connections: int = 250
    sessions: int = 200
    sessions_per_connection: int = 10
    subscriptions: int = 1000
    subscriptions_per_session: int = 250
    monitored_items: int = 200_000
    monitored_items_per_session: int = 50_000
    triggering_links_per_session: int = 10_000
    data_queue: int = 1000
    event_queue: int = 10_000
    queued_bytes_per_session: int = 16 * MiB  # once for notifications that wait, and once for those not acknowledged
    unacknowledged_messages: int = 100
    publish_requests: int = 50
    pending_calls: int = 100  # Call and HistoryRead requests on one connection that have no answer yet
    continuation_points: int = 100  # once for Browse and once for HistoryRead, which takes as many nodes
    open_files: int = 16

    nodes_per_request: int = 10_000  # Read, Write, RegisterNodes, and monitored items
    nodes_per_browse: int = 2500  # also TranslateBrowsePaths
    methods_per_request: int = 500
    references_per_node: int = 1000
    references_per_response: int = 20_000
    history_values_per_node: int = 10_000  # in one response, as are the next two
    history_values: int = 50_000
    history_bytes: int = 2 * MiB
    select_clauses: int = 200
    where_clauses: int = 100

    chunk_size: int = 65535
    message_size: int = 16 * MiB
    message_size_without_session: int = 128 * 1024
    string_length: int = 65535
    nesting: int = 32
    decoded_fields: int = 400_000  # in one request, numeric arrays counting as one

    min_interval: float = 0.01  # seconds, as are the rest
    max_interval: float = 3600
    min_session_timeout: float = 1
    max_session_timeout: float = 3600
    handshake_timeout: float = 10  # to open a channel, and to finish a chunk
    sessionless_timeout: float = 120  # an operator may be reading a certificate dialog
    stalled_timeout: float = 30  # for a client that does not read what it is sent
