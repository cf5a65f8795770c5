"""The binary encoding (Part 6, 5.2), within bounds."""
