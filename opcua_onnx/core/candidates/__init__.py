"""What a candidate computes beside the live model."""
