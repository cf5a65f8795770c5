"""The read-only web server: a status page, /metrics and /healthz. It knows nothing of OPC UA."""
