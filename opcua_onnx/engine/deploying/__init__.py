"""A model's Candidate: a file that is uploaded, run beside the live model, and promoted."""
