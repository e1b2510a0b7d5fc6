"""Show that a value or a launch is safe, by naming what bounds it.

Besides the facts on its path, a proof may use two assumptions: buffers fit in the GPU's memory, and the code is right
on small inputs, so that an offset which is used as it stands lies inside the buffer that it indexes, and a value
that no input has a say in is right.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from kscan.solve.bounds import Bound, Prover
from kscan.symbolic import terms, types
from kscan.symbolic.integers import INT32
from kscan.symbolic.observations import Hazard, Launch, Observations, Taint, Use
from kscan.symbolic.paths import Path, common_ancestor
from kscan.symbolic.terms import Term

_WIDEST_ELEMENT = 16  # bytes
_MOST_INGREDIENTS = 12
_HELD_IN_ITS_TYPE = ("product", "narrowing", "operation")


class Proof(NamedTuple):
    most: int
    bound: Bound | None = None  # None if the types and constants show it alone
    fixed: bool = False  # no input has a say in it, so it is as right as on a small one
    by_type: bool = False  # the 32-bit type of a value that went into it bounds it
    access: Use | None = None  # set if what bounds it is the buffer that it indexes
    in_bytes: bool = False  # `most` counts that buffer's bytes, and not its elements


class Reach(NamedTuple):
    """Where a value goes, itself or as a part of larger operations."""

    uses: list[tuple[Use, Taint]]
    reads: list[Path]


class Proofs:
    def __init__(self, memory: int, given: Sequence[Term] = ()) -> None:
        """`given` holds facts about the input, and is for the proofs of one run."""
        self.memory, self._given = memory, given
        self._provers: dict[Observations, Prover] = {}
        self._proofs: dict[Hazard, Proof | None] = {}
        self._alike: dict[Observations, dict[Term, list[Hazard]]] = {}
        self._reaches: dict[Hazard, Reach] = {}
        self._failed: set[tuple[object, Term, int]] = set()  # a site that fails on one path needs no proof on others

    def prover(self, seen: Observations) -> Prover:
        if seen not in self._provers:
            self._provers[seen] = Prover(seen, self.memory, self._given)
        return self._provers[seen]

    def reach(self, hazard: Hazard) -> Reach:
        if not hazard.consumers:
            return Reach(hazard.uses, hazard.reads)
        if hazard not in self._reaches:
            uses, reads = dict(hazard.uses), dict.fromkeys(hazard.reads)
            for consumer, covers in hazard.consumers:
                further = self.reach(consumer)
                reads.update(dict.fromkeys(further.reads))
                for use, taint in further.uses:
                    if use not in uses or not (covers and taint.covered):
                        uses[use] = taint if covers else Taint(hazard, False, taint.unit)
            self._reaches[hazard] = Reach(list(uses.items()), list(reads))
        return self._reaches[hazard]

    def of(self, seen: Observations, hazard: Hazard, thorough: bool = True) -> Proof | None:
        """Unless `thorough`, only what is quickly shown."""
        if hazard.term.high <= hazard.limit:
            return Proof(hazard.term.high)
        if any(self.of(seen, guard, thorough) is None for guard in self._in_its_guards(seen, hazard)):
            return None
        if hazard not in self._proofs:
            self._proofs[hazard] = self._quickly(seen, hazard)
        attempt = (hazard.site.node.lo, hazard.term, hazard.limit)
        if thorough and self._proofs[hazard] is None and attempt not in self._failed:
            self._proofs[hazard] = self._by_rewriting(self.prover(seen), hazard)
            self._failed.update([] if self._proofs[hazard] else [attempt])
        return self._proofs[hazard]

    def _in_its_guards(self, seen: Observations, hazard: Hazard) -> list[Hazard]:
        """The same value, where a guard on the way computes it. If it wraps there, the guard lets it through."""
        if seen not in self._alike:
            alike = self._alike[seen] = defaultdict(list)
            for each in seen.hazards:
                alike[each.term].append(each)
        return [
            other
            for other in self._alike[seen].get(hazard.term, ())
            if other.path.depth < hazard.path.depth
            and other.limit <= hazard.limit
            and hazard.path.is_within(other.path)
            and any(use.kind == "bound" and use.path is not hazard.path for use, _ in self.reach(other).uses)
        ][:1]

    def by_type(self, seen: Observations, hazard: Hazard) -> Proof | None:
        """A 32-bit value that went into it fits its type. Whether it has wrapped is for its own site to say."""
        if any(
            self.by_type(seen, other) is None for other in self._in_its_guards(seen, hazard) if not self.of(seen, other)
        ):
            return None
        return self._by_type(seen, hazard.path, _made_from(hazard), hazard.term, hazard.limit)

    def launch_by_type(self, seen: Observations, launch: Launch, term: Term, limit: int) -> Proof | None:
        return self._by_type(seen, launch.path, launch.shaped_by, term, limit)

    def _by_type(self, seen: Observations, path: Path, sources: list[Hazard], term: Term, limit: int) -> Proof | None:
        prover = self.prover(seen)
        known = prover.assumptions(path)
        held = (earlier for earlier in _ingredients(sources, path) if known.interval(earlier.term)[1] > earlier.limit)
        fit = reduce(terms.both, [terms.at_most(other.term, terms.const(other.limit)) for other in held], terms.TRUE)
        bound = None if fit.op == "const" else prover.bound(prover.supposing(known, fit), term, limit)
        return Proof(bound.most, bound, by_type=True) if bound else None

    def _quickly(self, seen: Observations, hazard: Hazard) -> Proof | None:
        prover = self.prover(seen)
        if bound := prover.by_intervals(prover.assumptions(hazard.path), hazard.term, hazard.limit):
            return Proof(bound.most, bound)
        if seen.is_fixed(hazard.term) and hazard.term.mask:
            return Proof(0, fixed=True)
        return _inside_a_buffer(prover, hazard, self.reach(hazard))

    def _by_rewriting(self, prover: Prover, hazard: Hazard) -> Proof | None:
        reach = self.reach(hazard)
        # A check may follow the arithmetic, as long as it comes before anything looks at the result.
        needed_at = reduce(common_ancestor, [*reach.reads, *(use.path for use, _ in reach.uses)] or [hazard.path])
        later = not needed_at.is_within(hazard.path)
        for path in (hazard.path, needed_at) if later else (needed_at,):
            if bound := prover.bound(prover.assumptions(path), hazard.term, hazard.limit):
                return Proof(bound.most, bound)
        return None

    def of_launch(self, seen: Observations, launch: Launch, term: Term, limit: int) -> Proof | None:
        if term.high <= limit:
            return Proof(term.high)
        if term.mask and seen.is_fixed(term):
            return Proof(0, fixed=True)
        prover, attempt = self.prover(seen), (launch.site and launch.site.node.lo, term, limit)
        prove = prover.by_intervals if attempt in self._failed else prover.bound
        bound = prove(prover.assumptions(launch.path), term, limit)
        self._failed.update([] if bound else [attempt])
        return Proof(bound.most, bound) if bound else None


def _made_from(hazard: Hazard) -> list[Hazard]:
    return list(dict.fromkeys(taint.hazard for operand in hazard.operands for taint in operand.taints))


def _ingredients(sources: list[Hazard], path: Path) -> list[Hazard]:
    """Those of the sources, and of their own, that have 32 bits and that every way to the path computes."""
    found = sources[:_MOST_INGREDIENTS]
    for later in found:
        found += [other for other in _made_from(later) if other not in found][: _MOST_INGREDIENTS - len(found)]
    return [
        other
        for other in found
        if other.type.bits == 32 and other.kind in _HELD_IN_ITS_TYPE and path.is_within(other.path)
    ]


def _inside_a_buffer(prover: Prover, hazard: Hazard, reach: Reach) -> Proof | None:
    """Wherever it is used, it also indexes a buffer that is small enough. A guard would see it before that access."""
    if reach.reads or any(use.kind == "bound" for use, _ in reach.uses):
        return None
    proofs: dict[Path, Proof] = {}
    for use, taint in reach.uses:
        branch = use.path.last_branch()
        if taint.covered and not any(map(branch.is_within, proofs)) and (proof := _within(prover, hazard, use, taint)):
            proofs[branch] = proof
    if proofs and all(any(map(use.path.is_within, proofs)) for use, _ in reach.uses):
        return max(proofs.values(), key=lambda proof: proof.most)
    return None


def _within(prover: Prover, hazard: Hazard, use: Use, taint: Taint) -> Proof | None:
    buffer = use.buffer
    if buffer is None or not use.within_buffer or use.launch is None:
        return None
    if buffer.local:
        return Proof(0, access=use)
    known = prover.assumptions(use.path).uniform
    if small := next(filter(known.decides, buffer.small_if), None):
        return Proof(
            INT32.maximum,
            Bound(INT32.maximum, small.args[0] if small.args else small, known),
            access=use,
            in_bytes=True,
        )
    if buffer.shape is None or (buffer.strides and not any(map(known.decides, buffer.dense_if))):
        return None
    element = _WIDEST_ELEMENT if taint.unit == 1 and buffer.element in (types.AUTO, types.VOID) else use.element_size
    steps = max(element // taint.unit, 1) if taint.unit else 1  # to an element
    bound = prover.bound(known, buffer.shape.numel, (hazard.limit + 1) // steps)
    return Proof(bound.most, bound, access=use) if bound else None
