"""`forEach` and `link`, which are written out before the schema reads the configuration."""
