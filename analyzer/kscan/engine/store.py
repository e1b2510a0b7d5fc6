"""Files in the user's cache folder.

Each is MessagePack behind a checksum, so it cannot run code, and it is replaced atomically, so parallel runs and a
full or read-only disk cost time alone.
"""

from __future__ import annotations

import hashlib
import os
import time
import zlib
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs

from kscan.version import __version__

MOST_BYTES = 512 * 2**20
_SECONDS_FOR_A_WRITE = 60
Stored = TypeVar("Stored")


def folder() -> Path:
    return Path(os.environ.get("KSCAN_CACHE_DIR") or platformdirs.user_cache_dir("kscan"))


@cache
def _code_stamp() -> list[tuple[str, int, int]]:
    """Tells apart two states of an editable install, which share a version number."""
    package = Path(__file__).parents[1]
    rules = [path for path in (package.parent / "kscan_rules", package.parents[1] / "rules") if path.is_dir()]
    files = (os.path.join(top, name) for base in (package, *rules) for top, _, names in os.walk(base) for name in names)
    return sorted(
        (path, (s := os.stat(path)).st_size, s.st_mtime_ns) for path in files if path.endswith((".py", ".toml"))
    )


def path_for(key: object) -> Path:
    name = hashlib.sha256(repr((__version__, _code_stamp(), key)).encode(errors="replace")).hexdigest()
    return folder() / f"{name[:32]}.msgpack"


def load(path: Path, type_: type[Stored]) -> Stored | None:
    with suppress(OSError, msgspec.MsgspecError):
        data = memoryview(path.read_bytes())
        if zlib.crc32(data[4:]).to_bytes(4, "big") == data[:4]:
            return msgspec.msgpack.decode(data[4:], type=type_)
    return None


def save(path: Path, value: object) -> None:
    with suppress(OSError, UnicodeEncodeError):
        data = msgspec.msgpack.encode(value)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.urandom(6).hex()}.part")
        try:
            with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:  # it holds the user's source
                file.writelines((zlib.crc32(data).to_bytes(4, "big"), data))
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
        _trim(path.parent)


def _trim(parent: Path) -> None:
    """Drop the oldest files, and the drafts of runs that were killed outright."""
    entries = [entry for entry in os.scandir(parent) if entry.name.endswith((".msgpack", ".part"))]
    total = 0
    for entry in sorted(entries, key=lambda entry: -entry.stat().st_mtime):
        total += entry.stat().st_size
        abandoned = entry.name.endswith(".part") and time.time() - entry.stat().st_mtime > _SECONDS_FOR_A_WRITE
        if abandoned or total > MOST_BYTES:
            os.unlink(entry.path)
