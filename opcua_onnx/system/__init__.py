"""The process and its machine: logging, timers, threads, sockets and atomic files."""
