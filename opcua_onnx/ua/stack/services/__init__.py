"""A file to each service set of Part 4."""
