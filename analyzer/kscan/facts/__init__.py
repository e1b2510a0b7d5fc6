"""What the rules may ask about a file."""
