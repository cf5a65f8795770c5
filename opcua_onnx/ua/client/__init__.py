"""This program as a client of another OPC UA server."""
