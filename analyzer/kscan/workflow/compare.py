"""Tell which findings of one scan were already in another."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Protocol, TypeVar

from kscan.findings import CONFIDENCE_RANK, Finding


class Comparable(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def rule(self) -> str: ...
    @property
    def path(self) -> str: ...
    @property
    def function(self) -> str: ...
    @property
    def message(self) -> str: ...


Old = TypeVar("Old", bound=Comparable)


def pair(
    new: Sequence[Finding], old: Sequence[Old], keys: Sequence[Callable[[Finding | Old], Hashable]]
) -> list[Old | None]:
    """Each new finding's partner among the old. Keys are tried in order, and no old finding serves twice."""
    partners: list[Old | None] = [None] * len(new)
    free = list(old)
    for key in keys:
        waiting: dict[Hashable, deque[Old]] = defaultdict(deque)
        for candidate in free:
            waiting[key(candidate)].append(candidate)
        for index, finding in enumerate(new):
            if partners[index] is None and (queue := waiting.get(key(finding))):
                partners[index] = queue.popleft()
        free = [candidate for queue in waiting.values() for candidate in queue]
    return partners


def squeeze(text: str) -> str:
    return "".join(text.split())


def fault(finding: Comparable) -> tuple[str, str, str]:
    """What stays the same when a function moves to another file."""
    return finding.rule, finding.function, squeeze(finding.message)


REVISION_KEYS: tuple[Callable[[Finding], Hashable], ...] = (
    # The line's text comes first: a copy of a faulty expression, added above the original, takes over its id.
    lambda finding: (finding.path, fault(finding), squeeze(finding.source)),
    lambda finding: (finding.path, finding.id),
    lambda finding: (finding.path, fault(finding)),
    fault,
    lambda finding: (finding.path, finding.rule, squeeze(finding.message)),  # the function was renamed
)


def introduced(
    after: Sequence[Finding], before: Sequence[Finding], keys: Sequence[Callable[[Finding], Hashable]] = REVISION_KEYS
) -> list[Finding]:
    """Findings that were not there before, or were less sure: a removed guard often just raises the confidence."""
    return [
        finding
        for finding, old in zip(after, pair(after, before, keys), strict=True)
        if old is None or CONFIDENCE_RANK[old.confidence] < CONFIDENCE_RANK[finding.confidence]
    ]
