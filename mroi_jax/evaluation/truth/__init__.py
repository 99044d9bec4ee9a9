"""The kinds of ground truth. `choosing` picks one, and `base` says what they all can do."""
