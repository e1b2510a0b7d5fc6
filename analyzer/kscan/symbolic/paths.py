"""What is known to hold at a point in the code: a list of facts that shares its start with other paths."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from kscan.symbolic import terms
from kscan.symbolic.locations import Location
from kscan.symbolic.terms import Term

if TYPE_CHECKING:
    from kscan.symbolic.observations import Hazard

# branch, check: the code demands it.   implied: the code would fail without it.
# fits: an earlier 32-bit value did not wrap.   usual: convention.   doubt: a check that was not understood.
Kind = Literal["branch", "check", "implied", "fits", "usual", "doubt"]


def conjuncts(condition: Term) -> tuple[Term, ...]:
    if condition.op == "and":
        return (*conjuncts(condition.args[0]), *conjuncts(condition.args[1]))
    if condition.op == "not" and condition.args[0].op == "or":
        left, right = condition.args[0].args
        return (*conjuncts(terms.negate(left)), *conjuncts(terms.negate(right)))
    return (condition,)


class Path:
    __slots__ = ("certain", "condition", "depth", "hazard", "kind", "origin", "parent", "parts")

    def __init__(
        self,
        parent: Path | None,
        condition: Term,
        kind: Kind,
        hazard: Hazard | None = None,
        origin: Location | None = None,
        certain: bool = True,
    ) -> None:
        self.parent = parent
        self.condition = condition
        self.parts = conjuncts(condition)
        for stated in self.parts if self.parts[0] is condition else (condition, *self.parts):
            (stated.args[0] if stated.op == "not" else stated).stated = True
        self.kind = kind
        self.hazard = hazard
        self.origin = origin
        self.certain = certain  # False for a check that is known only by its name, or that a build may drop
        self.depth: int = parent.depth + 1 if parent else 0

    def restated(self, parent: Path, condition: Term) -> Path:
        return Path(parent, condition, self.kind, self.hazard, self.origin, self.certain)

    def since(self, ancestor: Path | None = None) -> list[Path]:
        """The facts after `ancestor`, oldest first."""
        found = []
        fact: Path | None = self
        while fact is not None and fact is not ancestor:
            found.append(fact)
            fact = fact.parent
        return found[::-1]

    def is_within(self, ancestor: Path) -> bool:
        path = self
        while path.depth > ancestor.depth and path.parent is not None:
            path = path.parent
        return path is ancestor

    def last_branch(self) -> Path:
        path = self
        while path.parent is not None and path.kind != "branch":
            path = path.parent
        return path

    def decides(self, condition: Term) -> bool | None:
        """Whether the path states the condition or its opposite, word for word."""
        if not (condition.args[0] if condition.op == "not" else condition).stated:
            return None
        opposite = terms.negate(condition)
        fact: Path | None = self
        while fact is not None:
            if fact.kind in ("branch", "check", "implied") and fact.certain:
                if condition in fact.parts or condition is fact.condition:
                    return True
                if opposite in fact.parts or opposite is fact.condition:
                    return False
            fact = fact.parent
        return None


def follows_from(path: Path, condition: Term) -> bool | None:
    """Like `Path.decides`, but also from what the path says of the condition's parts."""
    if (stated := path.decides(condition)) is not None or condition.op not in ("not", "and", "or"):
        return stated
    parts = [follows_from(path, part) for part in condition.args]
    if condition.op == "not":
        return None if parts[0] is None else not parts[0]
    decisive = condition.op == "or"
    return decisive if decisive in parts else None if None in parts else not decisive


def common_ancestor(a: Path, b: Path) -> Path:
    while a is not b:
        if a.depth < b.depth:
            a, b = b, a
        assert a.parent is not None
        a = a.parent
    return a


def _all_of(facts: Iterator[Path]) -> Term:
    condition = terms.TRUE
    for fact in facts:
        condition = terms.both(condition, fact.condition)
    return condition


def join(a: Path, b: Path, sizes: int) -> tuple[Path, Term]:
    """The path after two meet, and the condition under which `a` was taken.

    That one of the two was taken is worth knowing only if it says something about the symbols in `sizes`.
    """
    joined = common_ancestor(a, b)
    sides = [side.since(joined) for side in (a, b)]
    taken = [_all_of(fact for fact in side if fact.kind == "branch") for side in sides]
    if taken[0] is terms.TRUE:
        taken[0] = terms.negate(taken[1])
    either = terms.either(*taken)
    if either.mask & sizes and not either.varying:
        joined = Path(joined, either, "branch", None, next((f.origin for f in sides[0] + sides[1] if f.origin), None))
    for side, condition in zip(sides, taken, strict=True):
        for fact in side:
            if fact.kind == "doubt":
                joined = Path(joined, fact.condition, "doubt")
            elif fact.kind != "branch" and not (condition.varying or fact.condition.varying):
                joined = fact.restated(joined, terms.either(terms.negate(condition), fact.condition))
    return joined, taken[0]
