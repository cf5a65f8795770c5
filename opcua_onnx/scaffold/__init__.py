"""What `init` and `inspect` find out about a model that has no configuration yet."""
