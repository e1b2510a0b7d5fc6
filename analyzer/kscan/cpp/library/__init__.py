"""What is assumed of code whose body is not evaluated."""
