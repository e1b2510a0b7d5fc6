"""Everything that steers the analysis, once flags and the config file are merged."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

Target = Literal["cuda", "rocm", "both"]
DEFAULT_GPU_MEMORY = 192 * 10**9


class Options(Struct, frozen=True, kw_only=True):
    root: Path | None = None  # None: the enclosing checkout, else the folder given
    target: Target | None = None  # None: ROCm as well, if the tree shows signs of it
    windows: bool = False  # the code is built there, so `long` has 32 bits
    gpu_memory: int = DEFAULT_GPU_MEMORY
    defines: dict[str, str] = {}
    include_dirs: tuple[Path, ...] = ()
    exclude: tuple[str, ...] = ()  # gitignore patterns, from the project root
    models: dict[str, Any] = {}  # the project's own tables, in the form of kscan/models/*.toml
    build_dir: Path | None = None  # holds compile_commands.json
    clang: bool = False
    audit: bool = False  # list every site, with its outcome
    fix_with: Literal["widen", "guard"] = "widen"  # what the edits of a finding do
    low_fixes: bool = True  # findings of low confidence get edits and help too, which takes time
    cache: bool = True
    jobs: int | None = None
    overlay: dict[Path, bytes | None] = {}  # contents to use instead of the disk's; None is a missing file
