"""The history file. Everything here blocks, and so runs off the event loop. Times in it are microseconds."""
