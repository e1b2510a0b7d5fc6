"""The small language that the front end lowers to."""
