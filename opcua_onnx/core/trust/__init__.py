"""Whether a model can still be trusted: how its inputs compare with a baseline."""
