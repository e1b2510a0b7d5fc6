"""Integer arithmetic: C types, intervals and symbolic terms. Knows nothing of source code."""
