"""Find 32-bit index overflows and launch faults in GPU kernels."""
