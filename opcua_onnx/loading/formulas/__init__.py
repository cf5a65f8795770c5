"""Compiles a model's formulas: its files, its names, and the features of its inputs."""
