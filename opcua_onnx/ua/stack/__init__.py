"""An OPC UA server on asyncua's secure channel, structures and standard nodes. It knows nothing of models.

The services are written here, a file to each service set of Part 4, since asyncua's own do not check enough.
Every use of a private name of asyncua is in this package, which is why asyncua is pinned exactly.
"""
