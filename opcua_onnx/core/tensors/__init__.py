"""Data types and shapes, the casts between types, and how one shape fits another."""
