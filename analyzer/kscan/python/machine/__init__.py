"""The values of Python and Triton, and the state in which they are evaluated."""
