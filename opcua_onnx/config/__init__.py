"""The configuration file: its schema, its loader, and faults that name file, line, cause and remedy."""
