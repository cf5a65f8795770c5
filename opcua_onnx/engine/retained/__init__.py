"""What a model keeps across a restart or a kill. `store.py` is the mechanism."""
