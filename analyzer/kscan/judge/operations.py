"""Give every 32-bit operation of a file an outcome.

An operation is met once for each way in, and each time is an *instance*. It is safe if every instance has a bound,
and a fault if one has a witness. Suspects are searched first. Their witnesses then settle most of the sums around them.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec.structs import replace

from kscan.findings import Cause
from kscan.judge import confidence, stand_ins, wraps
from kscan.judge.entries import Entry, why_undecided
from kscan.judge.evidence import Evidence, Question
from kscan.judge.proofs import Proof, Proofs, Reach
from kscan.judge.witnesses import WitnessFinder
from kscan.judge.wraps import Instance, Key, Wrap, key_of
from kscan.solve.point import Ranges
from kscan.symbolic import budgets
from kscan.symbolic.integers import UNRESOLVED
from kscan.symbolic.locations import SourceUnit
from kscan.symbolic.observations import Hazard, Observations
from kscan.symbolic.terms import GROWING

_LINES_OF_AN_EXPRESSION = 6  # a longer span is a macro's use, with other code inside it
_REPLAYS = 6
_HARMFUL = frozenset({"address", "bound", "length", "launch", "argument"})


def is_site(hazard: Hazard, reach: Reach) -> bool:
    """A sum that is only stored or passed on is as likely to be data as an index."""
    return any(use.kind in _HARMFUL for use, _ in reach.uses) if hazard.minor else bool(reach.uses)


def _instances(runs: list[Observations], proofs: Proofs) -> dict[Key, list[Instance]]:
    found: defaultdict[Key, list[Instance]] = defaultdict(list)
    for seen in runs:
        for hazard in seen.hazards:
            node, spans = hazard.site.node, seen.only_within
            speaks_for_it = spans is None or any(span.lo <= node.lo and node.hi <= span.hi for span in spans)
            if speaks_for_it and (hazard.uses or hazard.consumers) and is_site(hazard, proofs.reach(hazard)):
                found[key_of(hazard)].append((seen, hazard))
    return found


def _expressions(unit: SourceUnit, keys: Iterable[Key]) -> list[list[Key]]:
    """The operations of one expression are one site. The whole comes first."""
    groups: list[list[Key]] = []
    end = -1
    for key in sorted(keys, key=lambda key: (key[0], -key[1], key[2])):
        if key[1] <= end or (groups and groups[-1][0][:2] == key[:2]):
            groups[-1].append(key)
        else:
            groups.append([key])
            end = key[1] if unit.code.count("\n", key[0], key[1]) < _LINES_OF_AN_EXPRESSION else -1
    return groups


class Operations:
    def __init__(self, unit: SourceUnit, runs: list[Observations], finder: WitnessFinder, proofs: Proofs) -> None:
        self._finder, self._proofs = finder, proofs
        self._failures: Counter[Key] = Counter()
        self._instances = _instances(runs, proofs)
        found = {key: wrap for key, instances in self._instances.items() if (wrap := self._search(instances))}
        self.wraps = wraps.root_causes(found)
        self._roots = {key_of(part.hazard): root for root in self.wraps for part in (root, *root.consequences)}
        self._witnesses: defaultdict[Observations, list[tuple[Evidence, Wrap]]] = defaultdict(list)
        for key, wrap in found.items():
            self._witnesses[wrap.evidence.question.seen].append((wrap.evidence, self._roots.get(key, wrap)))
        self._budget = finder.spent + budgets.WORK_FOR_SUMS
        entries = (self._judge(keys) for keys in _expressions(unit, self._instances))
        self.entries = [entry for entry in entries if entry]

    def root_of(self, hazard: Hazard) -> Wrap | None:
        return self._roots.get(key_of(hazard))

    def _is_open(self, instance: Instance) -> bool:
        """Rewriting is slow to fail, so it is spared where a known input refutes it or it has failed before."""
        (seen, hazard), key = instance, key_of(instance[1])
        if self._proofs.of(seen, hazard, thorough=False):
            return False
        if self._failures[key] >= budgets.FAILED_PROOFS_PER_SITE or self._finder.has_exceeded(
            seen, hazard.path, hazard.term, hazard.limit
        ):
            return True
        is_open = self._proofs.of(seen, hazard) is None
        self._failures[key] += is_open
        return is_open

    def _search(self, instances: list[Instance]) -> Wrap | None:
        suspects = [
            (seen, hazard)
            for seen, hazard in instances
            if hazard.uses and hazard.term.high > hazard.limit and not (hazard.minor or hazard.kind == "handover")
        ]
        found = wraps.search(self._finder, [pair for pair in suspects if not pair[0].stands_in], self._is_open)
        free = [pair for pair in suspects if pair[0].for_callers]
        if found is not None or not free:
            return found
        bounded = self._instances.get((*key_of(free[0][1])[:2], "operation"), [])  # by their terms' ranges
        is_blind = stand_ins.is_blind((seen, hazard.term) for seen, hazard in (*instances, *bounded))
        return wraps.search(self._finder, free, self._is_open) if is_blind else None

    def _judge(self, keys: list[Key]) -> Entry | None:
        instances = [instance for key in keys for instance in self._instances[key]]
        entry = Entry(instances[0][1].site, "fault", {name for _, hazard in instances for name in _kernels(hazard)})
        roots = [(self._roots[key], key) for key in keys if key in self._roots]
        if roots:
            root, key = max(roots, key=lambda pair: (key_of(pair[0].hazard) == pair[1], pair[0].evidence.rank))
            entry.evidence, entry.own_finding = root.evidence, key_of(root.hazard) == key
            return entry
        unbounded = list(islice(filter(self._is_open, instances), budgets.FAILED_PROOFS_PER_SITE))
        if not unbounded:
            proofs = [self._proofs.of(*pair) for pair in instances if pair[1].kind != "handover"]
            return _safe(entry, filter(None, proofs)) if proofs else None
        questions = [(hazard, q) for seen, hazard in unbounded if (q := self._question(seen, hazard))]
        searched = self._finder.spent <= self._budget
        for _, question in questions:
            if root_ := self._replay(question):
                entry.evidence, entry.own_finding = root_.evidence, False
                return entry
        if by_type := self._by_type(instances):
            return _safe(entry, by_type)
        for hazard, question in questions[:1] if searched else ():
            if wrap := self._search_extremes(hazard, question) or self._search_handed_over(hazard, question):
                entry.evidence = wrap.evidence
                return entry
        entry.outcome, (entry.cause, entry.reason) = "undecided", _why(*unbounded[0], searched)
        return entry

    def _by_type(self, instances: list[Instance]) -> list[Proof]:
        """One for each instance, or none. It comes after the replay, so that what fails with a finding is listed so."""
        found, proofs = [], self._proofs
        for pair in instances:
            proof = proofs.of(*pair, thorough=False) or proofs.by_type(*pair) or proofs.of(*pair)
            if proof is None or pair[1].kind == "handover":
                return []
            found.append(proof)
        return found

    def _question(self, seen: Observations, hazard: Hazard) -> Question | None:
        if seen.stands_in or hazard.type is UNRESOLVED or hazard.kind == "handover":
            return None
        if hazard.kind == "narrowing" and hazard.operands[0].type is UNRESOLVED:
            return None
        whole = replace(hazard, uses=self._proofs.reach(hazard).uses) if hazard.consumers else hazard
        whole.limit = hazard.limit
        uses = wraps.chosen_uses(whole) or [use for use, _ in whole.uses if not (use.buffer and use.buffer.local)]
        return wraps.question_for(seen, whole, uses[0]) if uses else None

    def _replay(self, question: Question) -> Wrap | None:
        known = self._witnesses[question.seen]
        related = (pair for pair in reversed(known) if pair[0].question.term.mask & question.term.mask)
        passing = (pair for pair in related if Ranges(pair[0].found, {}).of(question.term)[1] > question.limit)
        return next(
            (root for evidence, root in islice(passing, _REPLAYS) if self._finder.also_triggers(evidence, question)),
            None,
        )

    def _search_handed_over(self, hazard: Hazard, deeper: Question) -> Wrap | None:
        """A size that is cut short is wrong once a kernel has it, even if no input was found for its use in there."""
        uses = (use for use, _ in self._proofs.reach(hazard).uses if use.kind in ("argument", "launch"))
        use = min(uses, key=lambda use: use.path.depth, default=None)
        if use is None or use.path is deeper.arrival or hazard.term.varying:
            return None
        return self._search_extremes(hazard, wraps.question_for(deeper.seen, replace(hazard, uses=[]), use))

    def _search_extremes(self, hazard: Hazard, question: Question) -> Wrap | None:
        if not any(symbol.kind in GROWING for symbol in question.seen.symbols_in(question.term.mask)):
            return None
        evidence = self._finder.at_any_size(question)
        if evidence is None or evidence.search.unmet:
            return None
        use = next(use for use, _ in self._proofs.reach(hazard).uses if use.path is question.arrival)
        confidence.weigh_sum(hazard, use, evidence)
        wrap = Wrap(hazard, use, evidence, [hazard])
        self.wraps.append(wrap)
        self._witnesses[question.seen].append((evidence, wrap))
        return wrap


def _safe(entry: Entry, proofs: Iterable[Proof]) -> Entry:
    entry.outcome, entry.proof = "safe", max(proofs, key=lambda proof: (proof.most, proof.by_type))
    return entry


def _kernels(hazard: Hazard) -> Iterator[str]:
    launch = hazard.activation.launch if hazard.activation else None
    for each in (launch,) if launch else (use.launch for use, _ in hazard.uses):
        yield from (each.kernel,) if each else ()


def _why(seen: Observations, hazard: Hazard, searched: bool) -> tuple[Cause, str]:
    if hazard.kind == "handover":
        name = hazard.uses[0][0].name
        return "outside", f"{f'`{name}`' if name else 'the callee'} was not read, and may compute with these in 32 bits"
    if hazard.type is UNRESOLVED or (hazard.kind == "narrowing" and hazard.operands[0].type is UNRESOLVED):
        return "type", "the type of an operand is not known, and the value may pass 32 bits"
    return why_undecided(seen, hazard.term, hazard.activation.launch if hazard.activation else None, searched)
