"""Lab samples in the running plant: how they arrive, and how the biases that they make are kept."""
