"""Records the models' tags and journals, and reads them back, without ever holding up the event loop."""
