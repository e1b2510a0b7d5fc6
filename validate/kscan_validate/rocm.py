"""What ROCm makes of a launch of 2^32 threads or more along one dimension."""

from __future__ import annotations

import math
from collections.abc import Sequence

_THREADS = 2**32


def wrapped_grid(grid: Sequence[int], block: Sequence[int]) -> tuple[int, ...]:
    """HIP counts each dimension's threads in 32 bits, and the last block of a wrapped count may be partial."""
    return tuple(math.ceil(blocks * size % _THREADS / size) for blocks, size in zip(grid, block, strict=True))


def blocks_run_on_rocm(grid: Sequence[int], block: Sequence[int]) -> str:
    wrapped = wrapped_grid(grid, block)
    dim = next(dim for dim in range(3) if wrapped[dim] != grid[dim])
    blocks = f"the first {wrapped[dim]:,} of the {grid[dim]:,} blocks along {'xyz'[dim]}"
    return f"releases that wrap run only {blocks}; the others refuse the launch"
