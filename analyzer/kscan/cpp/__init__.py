"""CUDA, HIP, OpenCL and their host code."""
