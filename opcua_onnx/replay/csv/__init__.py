"""Reads the logger's files, and exports as plants save them."""
