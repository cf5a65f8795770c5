"""The address space (Part 3): nodes, instances, events, and what handlers are given."""
