"""Runs recorded data through the core, offline: the logger's files, and exports as plants save them."""
