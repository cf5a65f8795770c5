"""The running plant: runners, workers, chains and swaps. No OPC UA."""
