"""Read files through an overlay, and replace them atomically."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from kscan.errors import KscanError

Overlay = dict[Path, bytes | None]  # as in Options.overlay: absolute paths, and None for a missing file
Reader = Callable[[Path], bytes | None]  # one version of the tree


def absolute(path: str | Path) -> Path:
    """Unlike `Path.resolve`, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def read(path: Path, overlay: Overlay) -> bytes | None:
    if path in overlay:
        return overlay[path]
    return path.read_bytes() if path.is_file() else None


def on_disk(path: Path) -> bytes | None:
    return read(path, {})


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """Every file is written in full beside its target before any is replaced, so a full disk changes nothing."""
    drafts: dict[Path, Path] = {}
    try:
        for path, data in contents.items():
            target = absolute(path)
            try:
                _write_draft(target, data, drafts)
            except OSError as error:
                raise KscanError(f"cannot write {path}: {error.strerror}; nothing was changed") from error
        for target, draft in drafts.items():
            os.replace(draft, target)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _write_draft(target: Path, data: bytes, drafts: dict[Path, Path]) -> None:
    existing = target.stat() if target.exists() else None
    if existing and not (target.is_file() and existing.st_mode & 0o222):
        raise PermissionError(0, "it is read-only" if target.is_file() else "it is not a regular file")
    draft = target.with_name(f".kscan-{os.urandom(6).hex()}.tmp")
    with draft.open("xb") as file:
        drafts[target] = draft
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    if existing:
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in a container that mounts the user's checkout
            os.chown(draft, existing.st_uid, existing.st_gid)
        draft.chmod(existing.st_mode)
