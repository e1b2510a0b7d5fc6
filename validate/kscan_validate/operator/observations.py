"""What was seen on the device. These are data, and need no torch."""

from __future__ import annotations

import math
import re

from msgspec import Struct

_DEVICE_FAULT = re.compile(
    r"illegal (memory access|instruction|address)|misaligned address|launch failure|device-side assert"
    r"|invalid program counter|hardware stack error|address space|Memory access fault"
)
_LAUNCH_ERROR = re.compile(r"(CUDA|HIP)\b.*\binvalid (configuration )?argument")


class Launch(Struct, frozen=True, kw_only=True):
    kernel: str  # empty if it did not complete
    operators: tuple[str, ...] = ()  # that were running, outermost first; a project's own have their namespace
    backward: bool = False
    grid: tuple[int, ...] = (1, 1, 1)
    block: tuple[int, ...] = (1, 1, 1)
    seconds: float = 0.0
    template: tuple[str, ...] = ()  # the kernel's arguments
    module: str = ""  # that defines a Triton kernel

    @property
    def owners(self) -> tuple[str, ...]:
        """What tells it from its namesakes: its module, or the classes in its template arguments."""
        return (self.module,) if self.module else tuple(sorted(set(re.findall(r"\b[A-Z]\w+", " ".join(self.template)))))

    @property
    def is_checked(self) -> bool:
        """Whether a failure is raised where it happens, as it is by torch and by Triton."""
        return bool(self.module) or (bool(self.operators) and "::" not in self.operators[-1])

    @property
    def widest(self) -> int:
        """The most threads along one dimension."""
        return max(blocks * threads for blocks, threads in zip(self.grid, self.block, strict=True))

    @property
    def threads(self) -> int:
        return math.prod(self.grid) * math.prod(self.block)


class Profile(Struct, frozen=True, kw_only=True):
    launches: tuple[Launch, ...] = ()
    operators: frozenset[str] = frozenset()  # every operator that was called
    is_backward: bool = False  # it got as far as the backward pass
    error: str = ""
    peak_bytes: int = 0
    largest_bytes: int = 0  # of one allocation


def is_device_fault(error: str) -> bool:
    """Whether the error leaves the process unable to use the device."""
    return bool(_DEVICE_FAULT.search(error))


def is_launch_error(error: str) -> bool:
    return bool(_LAUNCH_ERROR.search(error))
