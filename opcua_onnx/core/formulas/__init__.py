"""The formula language. `scope.py` is its interface, and `functions.py` has the table of functions."""
