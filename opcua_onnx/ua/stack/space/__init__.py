"""The address space (Part 3): nodes, instances and events."""
