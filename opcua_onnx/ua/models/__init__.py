"""A model as an OPC UA object: its nodes, writes, methods and events."""
