"""What the host's libraries mean: Python's own, and torch."""
