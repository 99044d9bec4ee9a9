"""Ground truth, metrics and pictures."""
