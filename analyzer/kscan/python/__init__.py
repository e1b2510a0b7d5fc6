"""Python: Triton kernels and the code that launches them, read with the standard `ast`."""
