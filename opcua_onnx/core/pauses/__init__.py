"""Times in which a model stores nothing: its machine is idle, its samples are missing, or the server is down."""
