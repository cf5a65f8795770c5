"""The simulated pump, and the server that stands in for its PLC."""
