"""The shape of a launch, and the device's limits on it."""

from __future__ import annotations

from collections.abc import Iterator

from kscan.symbolic import inputs, terms
from kscan.symbolic.observations import Launch
from kscan.symbolic.state import State
from kscan.symbolic.terms import Term

AXES = ("x", "y", "z")
MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_ROCM_GRID = (2**31 - 1,) * 3  # many AMD GPUs run a taller grid than they report
MAX_THREADS = 1024
_MAX_BLOCK_Z = 64
MAX_SHARED_BYTES = 232_448  # for a block of an H100 or a B200


def unseen_launch(m: State, kernel: str) -> Launch:
    """For device code whose launch is not in the tree."""
    x, y, z = (m.symbol(f"gridDim.{axis}", "scalar", 1, most, 1) for axis, most in zip(AXES, MAX_GRID, strict=True))
    x.usual = 32 * inputs.LARGEST_UNSEEN
    threads = m.symbol("blockDim.x", "setting", 1, MAX_THREADS, 256)
    others = [m.symbol(f"blockDim.{axis}", "setting", 1, MAX_THREADS, 1) for axis in AXES[1:]]
    return Launch(None, kernel, (x, y, z), (threads, others[0], others[1]), m.path, m.activation)


def enter(m: State, launch: Launch, on_rocm: bool) -> tuple[list[Term], list[Term]]:
    """The grid and block as the kernel sees them: a launch past a limit fails, so they are within the limits."""
    largest = _MAX_ROCM_GRID if on_rocm else MAX_GRID
    grid = [terms.binary("min", size, terms.const(most)) for size, most in zip(launch.grid, largest, strict=True)]
    block = [terms.binary("min", size, terms.const(MAX_THREADS)) for size in launch.block]
    for size, most in zip((*launch.grid, *launch.block), (*largest, *[MAX_THREADS] * 3), strict=True):
        m.assume(terms.at_most(size, terms.const(most)), "implied")
    if launch.shared_bytes is not None and launch.shared_bytes.mask:
        m.assume(terms.at_most(launch.shared_bytes, terms.const(MAX_SHARED_BYTES)), "implied", certain=False)
    for blocks, threads in zip(grid, block, strict=True) if on_rocm else ():
        m.assume(terms.less(terms.mul(blocks, threads), terms.const(2**32)), "usual")
    return grid, block


def limits(launch: Launch, platform: str) -> Iterator[tuple[str, Term, int]]:
    """Each quantity that a platform limits, with its name and its largest value."""
    if platform == "rocm":
        for axis, blocks, threads in zip(AXES, launch.grid, launch.block, strict=True):
            yield axis, terms.mul(blocks, terms.binary("min", threads, terms.const(MAX_THREADS))), 2**32 - 1
        return
    for number in (1, 2, 0):
        yield f"grid.{AXES[number]}", launch.grid[number], MAX_GRID[number]
    x, y, z = launch.block
    yield "the block size", terms.mul(terms.mul(x, y), z), MAX_THREADS
    yield "block.z", z, _MAX_BLOCK_Z
