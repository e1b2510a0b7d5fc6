"""From an outcome to words, positions and related places."""
