"""What the manifest holds for a repro that goes through the source."""

from __future__ import annotations

import re
from typing import Literal

from msgspec import Struct

Check = Literal["overflow", "launch", "hip-launch", "amax", "minmax"]
CHECK_OF_RULE: dict[str, Check] = {
    "index-overflow": "overflow",
    "size-narrowing": "overflow",
    "loop-overflow": "overflow",
    "grid-limit": "launch",
    "hip-launch-overflow": "hip-launch",
    "amax-precision": "amax",
    "hip-minmax": "minmax",
}
# A function that a failed check calls. It need not be built, since reaching it tells enough.
REPORTS_FAILURE = re.compile(r"(abort|fail|error|fatal|panic)(?![a-z])", re.IGNORECASE)
ITEM_BYTES = {
    "bool": 1,
    "int8": 1,
    "uint8": 1,
    "int16": 2,
    "float16": 2,
    "bfloat16": 2,
    "int32": 4,
    "float32": 4,
    "int64": 8,
    "float64": 8,
}


class Unbuildable(Exception):
    """No repro can be made this way. `help` says what the user could supply."""

    def __init__(self, reason: str, help: str = "") -> None:
        super().__init__(reason)
        self.help = help


class Buffer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """GPU memory. With a `shape` it is passed as a tensor, and otherwise as a pointer."""

    dtype: str = ""  # torch's name; empty until the compiler has told
    length: int | None = None  # in `dtype`; None if the analysis could not tell
    shape: tuple[int, ...] | None = None
    fill: int | float | str | None = None  # "pattern", "any", "iota", a constant, or "&NAME" for addresses
    per_element: int = 1  # how many of `dtype` make one of the kernel's elements
    is_written: bool = False
    is_channels_last: bool = False
    is_dtype_open: bool = False

    @property
    def bytes(self) -> int:
        return (self.length or 0) * ITEM_BYTES[self.dtype]


# A string names another buffer of the same call, and None is a null pointer.
Value = int | float | Buffer | str | None
Arguments = dict[str, Value]


class Glue(Struct, frozen=True, kw_only=True):
    """How the script's values become the function's arguments. It outlasts a change to the function."""

    inputs: tuple[tuple[str, str], ...]  # the C type and name of each value
    statements: dict[str, tuple[str, ...]]  # C++, by parameter
    takes_tensors: bool = False


class Site(Struct, frozen=True, kw_only=True):
    """A probed expression. Its place in the entry's list is its number."""

    place: str
    text: str
    is_loop_step: bool = False


class Entry(Struct, frozen=True, kw_only=True):
    """One way into the code, with its libraries built."""

    function: str
    call: int  # its place among the trace's calls
    is_kernel: bool
    library: str  # a path in the repro's folder, with {build} and maybe {case} to fill in
    digest: str  # of the libraries' sources and flags
    glue: Glue
    control: Arguments
    witness: Arguments
    guessed: tuple[str, ...] = ()  # numbers that the analysis left open
    sites: tuple[Site, ...] = ()
    watched: int | None = None  # this finding's site
    widened_by: str = ""
    skips_checks_of: tuple[str, ...] = ()
    uses_torch: bool = False  # its libraries need torch's symbols
    torch: str = ""  # the version that a launcher which takes tensors was built against
    cxx11_abi: bool | None = None  # of the torch that its libraries call
    archs: tuple[str, ...] = ()  # the GPUs that they were built for
    may_be_channels_last: bool = False
    is_certain: bool = False  # nothing about the call was guessed, so another entry is seldom needed
    compile_error: str = ""  # the witness's macros stop the untouched source from compiling


class Plan(Struct, frozen=True, kw_only=True):
    check: Check
    platform: Literal["cuda", "rocm"]
    compiler: str
    root: str  # of the project, when it was built
    path: str = ""  # of the finding, from the root
    entries: tuple[Entry, ...] = ()  # outermost first
    notes: tuple[str, ...] = ()  # why other entries could not be built
    has_more_entries: bool = False  # inner ones, which are built only if these give no verdict
    is_rebuilt: bool = False  # the untouched build is of a later source than the rest
    expression: str = ""  # for "minmax", as it was built
    ordinal: int = 0  # and its place among its function's calls of min and max
