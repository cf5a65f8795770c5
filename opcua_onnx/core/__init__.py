"""Operands, casts, buffers, quality and the collect/run state machine: numpy only, no I/O, time passed in."""
