"""Links to PLCs that are OPC UA servers themselves, on asyncua's client. Models know nothing of them."""
