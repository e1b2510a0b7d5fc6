"""Run host code and kernels on symbolic inputs, and record where 32 bits may not do."""
