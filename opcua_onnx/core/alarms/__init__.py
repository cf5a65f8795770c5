"""Alarms: `alarm.py` has the states of one, and `watching.py` what raises and clears those of a model."""
