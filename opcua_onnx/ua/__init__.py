"""OPC UA: the only package that imports asyncua."""
