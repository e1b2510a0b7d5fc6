"""The source files that a sparse checkout leaves out. They are read from git, so that findings do not depend on it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from itertools import islice

from kscan import limits
from kscan.git import Git
from kscan.project.digest import Digest, digest_of

UNFETCHED = "it is outside the sparse checkout, and this partial clone lacks it; run `git sparse-checkout add` for it"
_FILES_AT_ONCE = 500


class SparseFiles:
    def __init__(self, git: Git, blobs: dict[str, str]) -> None:
        self._git = git
        self._blobs = blobs  # by absolute path

    def __contains__(self, path: str) -> bool:
        return path in self._blobs

    @cached_property
    def _unfetched(self) -> set[str]:
        return self._git.unfetched()

    def read(self, path: str) -> bytes:
        return self._git.blobs([self._blobs[path]])[self._blobs[path]]

    def digests(self, known: Mapping[str, Digest]) -> dict[str, Digest]:
        found: dict[str, Digest] = {}
        unread = []
        for path, blob in self._blobs.items():
            if path in known and known[path].stamp == _stamp(blob):
                found[path] = known[path]
            elif blob in self._unfetched:
                found[path] = Digest((0, 0, 0), "", problem=UNFETCHED)
            else:
                unread.append((path, blob))
        remaining = iter(unread)
        while batch := dict(islice(remaining, _FILES_AT_ONCE)):
            contents = self._git.blobs(batch.values())
            found |= {path: _digest(path, contents[blob], _stamp(blob)) for path, blob in batch.items()}
        return found


def _stamp(blob: str) -> tuple[int, int, int]:
    """No file on disk has this size."""
    return -1, int(blob[:15], 16), int(blob[15:30], 16)


def _digest(path: str, data: bytes, stamp: tuple[int, int, int]) -> Digest:
    if len(data) > limits.FILE_BYTES:
        return Digest(stamp, "", problem=f"it is larger than {limits.FILE_BYTES >> 20} MiB")
    return digest_of(path, data, stamp)
