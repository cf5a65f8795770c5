"""Subscriptions and their monitored items (Part 4, 5.13.1 and 5.14.1)."""
