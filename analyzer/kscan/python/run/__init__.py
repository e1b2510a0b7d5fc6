"""Python's syntax, which launchers and kernels share, and the launch that leads from one to the other."""
