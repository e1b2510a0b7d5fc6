"""Read `kscan.toml`, or the `[tool.kscan]` table of `pyproject.toml`."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, get_args

import msgspec

from kscan.errors import KscanError
from kscan.findings import Confidence
from kscan.options import Target
from kscan.source import decode
from kscan.validation import validated
from kscan.workflow.files import Reader, on_disk

CONFIG_VERSION = 1
CONFIG_NAMES = ("kscan.toml", "pyproject.toml")
_MODEL_TABLES = (
    "bounds",
    "conventions",
    "floors",
    "guards",
    "launchers",
    "dispatchers",
    "calls",
    "counted_calls",
    "members",
    "macros",
    "constants",
    "types",
)


class Config(msgspec.Struct, frozen=True, kw_only=True, rename="kebab"):
    """Paths and patterns start at the folder of the file."""

    version: int = CONFIG_VERSION
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    min_confidence: Confidence = "medium"
    exclude: tuple[str, ...] = ()
    baseline: str | None = None
    fail_on_skipped: bool = False
    target: Target | None = None
    windows: bool = False
    gpu_memory: str | int | None = None
    defines: dict[str, str | int | float | bool] = {}
    include: tuple[str, ...] = ()
    build_dir: str | None = None
    clang: bool = False
    bounds: dict[str, Any] = {}
    conventions: dict[str, Any] = {}
    floors: dict[str, Any] = {}
    guards: dict[str, Any] = {}
    launchers: dict[str, Any] = {}
    dispatchers: dict[str, Any] = {}
    calls: dict[str, Any] = {}
    counted_calls: dict[str, Any] = {}
    members: dict[str, Any] = {}
    macros: dict[str, Any] = {}
    constants: dict[str, Any] = {}
    types: dict[str, Any] = {}
    confirm: dict[str, Any] = {}

    @property
    def models(self) -> dict[str, Any]:
        return {name: table for name in _MODEL_TABLES if (table := getattr(self, name))}

    @property
    def define_texts(self) -> dict[str, str]:
        return {name: str(int(value) if isinstance(value, bool) else value) for name, value in self.defines.items()}


def find_config(folder: Path, read: Reader = on_disk) -> Path | None:
    """The nearest config file at or above `folder`, going no higher than the top of its git checkout."""
    for candidate in (folder, *folder.parents):
        own, shared = (candidate / name for name in CONFIG_NAMES)
        if read(own) is not None:
            return own
        # The text is searched first so that a broken pyproject.toml with nothing for kscan stops no scan.
        if (data := read(shared)) and b"kscan" in data and _table(shared, data) is not None:
            return shared
        if (candidate / ".git").exists():
            break
    return None


def load_config(path: Path, read: Reader = on_disk) -> Config:
    data = read(path)
    table = _table(path, path.read_bytes() if data is None else data)  # --config may name a pipe
    if table is None:
        raise KscanError(f"{path}: there is no [tool.kscan] table")
    try:
        version = table.get("version")
        if isinstance(version, int) and version > CONFIG_VERSION:
            raise KscanError(f"this is version {version} of the format, and kscan reads {CONFIG_VERSION}; upgrade it")
        require_known(table, Config.__struct_encode_fields__, "key")
        for key, choices in (("target", Target), ("min-confidence", Confidence)):
            require_known([str(table[key])] if key in table else [], get_args(choices), f"`{key}` value")
        return validated(table, Config)
    except KscanError as error:
        raise KscanError(f"{path}: {error}") from error


def _table(path: Path, data: bytes) -> dict[str, Any] | None:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        document = tomllib.loads(decode(data))
    except tomllib.TOMLDecodeError as error:
        raise KscanError(f"{path}: not valid TOML in UTF-8: {error}") from error
    tools = document.get("tool")
    if isinstance(tools, dict) and isinstance(table := tools.get("kscan"), dict):
        return table
    return None if path.name == "pyproject.toml" else document


def require_known(names: Iterable[str], known: Collection[str], kind: str) -> None:
    """Refuse the first name that is not known, and suggest the nearest one that is."""
    for name in names:
        if name not in known:
            suggestion = f"did you mean `{nearest(name, known)}`?"
            raise KscanError(f"unknown {kind} `{name}`; {suggestion} The {kind}s are: {', '.join(known)}")


def nearest(name: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    return get_close_matches(name.lower(), known, n=1, cutoff=0)[0]


def parse_size(size: str | int) -> int:
    """Bytes, from text such as `80GB` (powers of 1000) or `24 GiB` (powers of 1024)."""
    match = re.fullmatch(r"\s*(\d{1,20}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", str(size), re.IGNORECASE | re.ASCII)
    if match:
        number, prefix, binary = match.groups()
        scale = (1024 if binary else 1000) ** ("kmgt".index(prefix.lower()) + 1 if prefix else 0)
        # A bare `80` means gigabytes to its writer, and read as bytes it would hide every finding.
        if (total := round(float(number) * scale)) >= 10**6:
            return int(total)
    raise KscanError(f"`{size}` is not a size of GPU memory; write it with a unit, such as 80GB or 24GiB")


def pattern_from(root: Path, folder: Path, pattern: str) -> str:
    """Rewrite a gitignore pattern that starts at `folder` so that it starts at `root`."""
    body = pattern.removeprefix("!")
    negation = "!" * (body != pattern)
    anchored = "/" in body.rstrip("/")
    if root in folder.parents:
        down = re.sub(r"[*?\[\]\\]", r"\\\g<0>", folder.relative_to(root).as_posix())
        return f"{negation}/{down}/{'' if anchored else '**/'}{body.lstrip('/')}"
    if folder in root.parents and anchored:
        return f"{negation}/{body.lstrip('/').removeprefix(root.relative_to(folder).as_posix() + '/')}"
    return pattern
