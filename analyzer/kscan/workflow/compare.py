"""Tell which findings of one scan were already in another."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Protocol, TypeVar

from kscan.findings import CONFIDENCE_RANK, Finding

NAME = re.compile(r"\b[^\W\d]\w*")
QUOTE = re.compile(r"`[^`]*`")
_TOKEN = re.compile(r"\w+|\S")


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
    new: Sequence[Finding],
    old: Sequence[Old],
    keys: Sequence[Callable[[Finding | Old], Hashable]],
    fits: Callable[[Finding, Old], bool] = lambda new, old: True,
) -> list[Old | None]:
    """Each new finding's partner among the old. Keys are tried in order, and no old finding serves twice."""
    partners: list[Old | None] = [None] * len(new)
    free = list(old)
    for key in keys:
        if None not in partners:
            break
        waiting: dict[Hashable, list[Old]] = defaultdict(list)
        for candidate in free:
            waiting[key(candidate)].append(candidate)
        for index, finding in enumerate(new):
            if partners[index] is None:
                queue = waiting.get(key(finding), [])
                place = next((place for place, candidate in enumerate(queue) if fits(finding, candidate)), None)
                partners[index] = None if place is None else queue.pop(place)
        free = [candidate for queue in waiting.values() for candidate in queue]
    return partners


def squeeze(text: str) -> str:
    return "".join(text.split())


def fault(finding: Comparable) -> tuple[str, str, str]:
    """What stays the same when a function moves to another file."""
    return finding.rule, finding.function, squeeze(finding.message)


def tokens(text: str) -> tuple[str, ...]:
    """In no order of their own, so that operands may change places."""
    return tuple(sorted(_TOKEN.findall(text)))


def shape(text: str) -> tuple[str, ...]:
    """The tokens, with nothing to tell one name from another."""
    return tokens(NAME.sub("_", text))


def _reordered(finding: Comparable) -> Hashable:
    return finding.rule, finding.function, tokens(finding.message)


def _renamed(finding: Comparable) -> Hashable:
    return finding.rule, QUOTE.sub("", finding.message)


# Looser keys only propose a partner. `Lineage.continues` says whether the code bears it out.
BASELINE_KEYS: tuple[Callable[[Comparable], Hashable], ...] = (
    lambda finding: (finding.path, finding.id),
    lambda finding: (finding.path, fault(finding)),
    lambda finding: (finding.path, _reordered(finding)),
    _reordered,  # the function moved
    lambda finding: (finding.path, finding.function, _renamed(finding)),
    lambda finding: (finding.function, _renamed(finding)),
)
REVISION_KEYS: tuple[Callable[[Finding], Hashable], ...] = (
    # The line's text comes first: a copy of a faulty expression, added above the original, takes over its id.
    lambda finding: (finding.path, fault(finding), squeeze(finding.source)),
    *BASELINE_KEYS,
    # When the factors of a longer product change places, another pair of them may be the first to wrap.
    lambda finding: (finding.path, finding.function, finding.rule, shape(finding.source)),
    lambda finding: (finding.path, finding.rule, tokens(finding.message)),  # the function was renamed
    lambda finding: (finding.path, _renamed(finding)),
)


def introduced(
    after: Sequence[Finding],
    before: Sequence[Finding],
    keys: Sequence[Callable[[Finding], Hashable]],
    fits: Callable[[Finding, Finding], bool] = lambda new, old: True,
) -> list[Finding]:
    """Findings that were not there before, or were less sure: a removed guard often just raises the confidence."""
    return [
        finding
        for finding, old in zip(after, pair(after, before, keys, fits), strict=True)
        if old is None or CONFIDENCE_RANK[old.confidence] < CONFIDENCE_RANK[finding.confidence]
    ]
