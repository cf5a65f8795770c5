"""What the server keeps under dataDir while it runs."""
