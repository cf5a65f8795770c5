"""Threads, timers, files and inference back ends around the core. No OPC UA."""
