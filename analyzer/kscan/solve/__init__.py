"""Search for a concrete input that passes the checks and passes a limit."""
