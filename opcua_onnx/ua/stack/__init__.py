"""An OPC UA server on asyncua's secure channel, structures and standard nodes. It knows nothing of models.

The services are written here, a file to each service set of Part 4, since asyncua's own do not check enough.
Imports go downward: server, then services, state, session, subscriptions, space and transport, encoding. Where a lower
part calls a higher one, it declares what it needs as a Protocol.
Every use of a private name of asyncua is in this package, which is why asyncua is pinned exactly.
"""
