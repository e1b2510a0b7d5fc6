"""Turn the hazards of a file into proven wraps, one for each root cause."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest

from kscan.judge import confidence, pools
from kscan.judge.evidence import Evidence, Question
from kscan.judge.witnesses import WitnessFinder
from kscan.symbolic import budgets, grids, hazards, terms, types
from kscan.symbolic.observations import Hazard, Observations, Use
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import Term

_USES_COMPARED = 24
_LARGEST_TILE = 1 << 16
_HARM = ("address", "length", "launch", "bound", "argument", "stored", "call", "decision", "scale")  # surest first
Key = tuple[int, int, str]
Instance = tuple[Observations, Hazard]


@dataclass(eq=False)
class Wrap:
    hazard: Hazard
    use: Use
    evidence: Evidence
    twins: list[Hazard]  # the same code, on other paths and with other types
    dependents: list[Hazard] = field(default_factory=list)  # faults that show once this one is mended
    consequences: list[Wrap] = field(default_factory=list)  # that are reported as part of it

    @property
    def culprit(self) -> Hazard:
        """The first operator of the expression to wrap."""
        hazard = self.hazard
        while inner := [h for h in hazard.inner if self.evidence.value(h.term) > min(h.limit, self.hazard.limit)]:
            hazard = inner[0]
        return hazard


def key_of(hazard: Hazard) -> Key:
    return hazard.site.node.lo, hazard.site.node.hi, hazard.kind


def _last_uniform(path: Path) -> Path:
    while path.parent is not None and (path.condition.varying or path.kind not in ("branch", "check")):
        path = path.parent
    return path


def upstream(hazard: Hazard) -> list[Hazard]:
    nested = hazard.nested()
    found = (taint.hazard for part in nested for operand in part.operands for taint in hazards.suspects(operand.taints))
    return [other for other in dict.fromkeys(found) if other not in nested]


def chosen_uses(hazard: Hazard) -> list[Use]:
    if any(taint.covered and use.buffer and use.buffer.local and use.offset for use, taint in hazard.uses):
        return []
    uses = sorted(
        (use for use, _ in hazard.uses if not (use.buffer and use.buffer.local)),
        key=lambda use: (_HARM.index(use.kind), use.path.depth),
    )
    if uses and uses[0].kind == "address" and hazard.term.varying:
        uses = [use for use in uses if use.kind == "address"]
    if uses and uses[0].launch and uses[0].launch.site is None:
        # With no launch to go by, only memory shows that a thread's number gets large.
        uses = [
            use
            for use in uses
            if use.kind == "address" or (use.kind == "bound" and (not hazard.term.varying or hazard.kind != "product"))
        ]
    distinct = {_last_uniform(use.path): use for use in reversed(uses[:_USES_COMPARED])}
    return sorted(distinct.values(), key=uses.index)[: budgets.USES_PER_HAZARD]


def _spans(hazard: Hazard, chosen: Use) -> list[tuple[Term, int]]:
    """The code is right on small inputs, so an offset stays below the span of every buffer that it indexes."""
    needed: dict[Term, int] = {}
    for use, taint in hazard.uses[:_USES_COMPARED]:
        buffer = use.buffer
        if taint.covered and buffer and buffer.shape and chosen.path.is_within(_last_uniform(use.path)):
            element = use.element_size or types.element_size(buffer.element)
            count = hazard.limit * min(taint.unit, element) // element if taint.unit else hazard.limit
            needed[buffer.shape.numel] = max(count, needed.get(buffer.shape.numel, 0))
    return list(needed.items())


def rounds_up(wrap: Wrap) -> bool:
    """`((n - 1) / step + 1) * step` and its like, which wrap for a count that itself fits."""
    return _may_round_up(wrap.hazard) and wrap.evidence.at_the_edge


def _may_round_up(hazard: Hazard) -> bool:
    def has_quotient(term: Term, depth: int = 5) -> bool:
        return term.op == "/" or (
            depth > 0 and term.op in ("+", "*") and any(has_quotient(a, depth - 1) for a in term.args)
        )

    return hazard.kind == "product" and not hazard.term.varying and has_quotient(hazard.term)


def _wrapping_bounds(hazard: Hazard) -> list[Hazard]:
    """`i * 4` for `i < a * b / 4` wraps only if `a * b` has."""
    if hazard.kind != "product" or not hazard.term.varying:
        return []
    earlier = [
        fact.hazard for fact in hazard.path.since() if fact.hazard and fact.hazard.activation is hazard.activation
    ]
    dividends = {part.args[0] for part in terms.parts(hazard.term) if part.op == "/"} if earlier else ()
    return [other for other in earlier if other.term in dividends]


def _numbers_a_thread(hazard: Hazard) -> bool:
    """A block's number times a block's size."""
    if hazard.kind != "product" or hazard.term.op != "*":
        return False
    size, number = sorted(hazard.term.args, key=lambda factor: factor.high)
    return size.high <= _LARGEST_TILE and number.op == "below"


def question_for(seen: Observations, hazard: Hazard, use: Use) -> Question:
    sources = upstream(hazard)
    launch = hazard.activation.launch if hazard.activation else None
    causes = [*sources, *(launch.feeds if launch else ()), *_wrapping_bounds(hazard)]
    question = Question(seen, hazard.term, hazard.limit, hazard.path, use.path, use.launch, causes)
    question.spans, question.access = _spans(hazard, use), use if use.kind in ("address", "length") else None
    question.marginal = hazard.kind in ("step", "round-up", "operation") or _may_round_up(hazard)
    question.is_foreseen = hazard.meets_64_bits and _numbers_a_thread(hazard)
    loaded = [s for s in seen.symbols_in(hazard.term.mask) if s.kind == "loaded"] if question.spans else []
    if len(loaded) == 1:
        question.conditions = [
            terms.less(hazard.term, span) for span, needed in question.spans if needed == hazard.limit
        ]
        question.bounded_index = bool(question.conditions)
    options = (hazard.term, *hazard.term.args[1:]) if hazard.term.op == "select" else (hazard.term,)
    if hazard.kind == "narrowing" and (stride := next(filter(seen.strides.__contains__, options), None)):
        question.conditions = [terms.less(terms.ONE, seen.strides[stride])]  # else it is only multiplied by 0
    if use.launch is not None and use.kind in ("launch", "argument") and "cuda" in seen.platforms:
        # If the launch is refused first, that is the fault.
        limits = (limit for limit in grids.limits(use.launch, "cuda") if limit[0] != "grid.x")
        accepted = [terms.at_most(size, terms.const(most)) for _, size, most in limits if size.mask & hazard.term.mask]
        question.conditions = [*question.conditions, *accepted]
    if hazard.kind == "round-up":
        question.conditions = [
            terms.at_most(terms.sub(hazard.term, hazard.operands[1].term), terms.const(hazard.limit - 1))
        ]
    return question


def _varied(candidates: list[Instance]) -> list[Instance]:
    """The most different first: from each entry point, and of each kind of launch the first and the last."""
    groups: defaultdict[Observations, defaultdict[object, list[Hazard]]] = defaultdict(lambda: defaultdict(list))
    for seen, hazard in candidates:
        groups[seen][hazard.term.mask & seen.sizes, hazard.limit].append(hazard)
    queues = [
        [(seen, hazard) for hazard in dict.fromkeys(alike[end] for end in (0, -1) for alike in kinds.values())]
        for seen, kinds in groups.items()
    ]
    first = [pair for pair in chain.from_iterable(zip_longest(*queues)) if pair]
    return list(dict.fromkeys([*first, *candidates]))


def search(finder: WitnessFinder, candidates: list[Instance], is_open: Callable[[Instance], bool]) -> Wrap | None:
    """The surest witness among the instances of one site that no bound settles."""
    best: Wrap | None = None
    attempts = 2 if finder.over_budget else budgets.ATTEMPTS_PER_SITE
    for seen, hazard in islice(filter(is_open, _varied(candidates)), attempts):
        for use in chosen_uses(hazard)[: 1 if finder.over_budget else None]:
            evidence = finder.answer(question_for(seen, hazard, use), settle_for_low=best is None)
            if evidence is None:
                continue
            confidence.weigh_wrap(hazard, use, evidence)
            # A function that the tree calls gets its buffers as the runs from its callers show.
            _weigh_pool(evidence, candidates if seen.doubt else [(seen, hazard)])
            if best is None or _standing(evidence) > _standing(best.evidence):
                best = Wrap(hazard, use, evidence, [hazard for _, hazard in candidates])
            if evidence.confidence == "high" and not evidence.hidden_by:
                return best
            if evidence.confidence == "medium":
                break
    return best


def _weigh_pool(evidence: Evidence, instances: list[Instance]) -> None:
    for instance in _varied(instances)[: budgets.ATTEMPTS_PER_SITE] if evidence.rank else ():
        if allocator := pools.behind(*instance):
            evidence.lower("low", f"its buffer seems to come from the 32-bit allocator at {allocator.file_and_line}")
            return


def _standing(evidence: Evidence) -> tuple[bool, int]:
    return not evidence.hidden_by and evidence.rank > 0, evidence.rank


def root_causes(wraps: dict[Key, Wrap]) -> list[Wrap]:
    roots = []
    for wrap in wraps.values():
        cause = _cause(wrap, wraps)
        chain_ = [wrap]
        while cause is not None and cause not in chain_:
            chain_.append(cause)
            cause = _cause(cause, wraps)
        if len(chain_) == 1 or cause is wrap:
            roots.append(wrap)
        else:
            chain_[-1].dependents += wrap.twins
            chain_[-1].consequences.append(wrap)
    return _one_a_line(roots)


def _one_a_line(roots: list[Wrap]) -> list[Wrap]:
    """The products of one offset, `a * x + b * y`, are one fault with one fix."""
    kept: dict[object, Wrap] = {}
    for wrap in sorted(roots, key=lambda wrap: (-wrap.evidence.rank, wrap.hazard.site.node.lo)):
        site = wrap.hazard.site
        statement = site.unit.statement_start(site.node.lo)
        first = kept.setdefault(statement if wrap.hazard.kind == "product" else wrap, wrap)
        if first is not wrap:
            first.consequences += [wrap, *wrap.consequences]
            first.dependents += [*wrap.twins, *wrap.dependents] if wrap.evidence.rank else []
    return list(kept.values())


def _cause(wrap: Wrap, wraps: dict[Key, Wrap]) -> Wrap | None:
    """The earlier fault, in this file or another, of which this one is a mere consequence."""
    hazard, evidence = wrap.hazard, wrap.evidence
    unit = hazard.site.unit
    # A kernel that cuts a size down or widens one too late has a fault of its own, even if the grid was cut down.
    cuts_down = hazard.kind in ("counter", "narrowing") and any(operand.type.bits == 64 for operand in hazard.operands)
    cuts_down |= hazard.kind == "product" and hazard.meets_64_bits
    launch = hazard.activation.launch if hazard.activation else None
    apart = {*launch.shaped_by} - {*upstream(hazard)} if launch and cuts_down else set()
    for earlier in evidence.hidden_by:
        if earlier in apart and earlier.kind == "narrowing":
            continue
        other = wraps.get(key_of(earlier)) if earlier.site.unit.path == unit.path else None
        if other is not None and other is not wrap and other.evidence.rank >= min(evidence.rank, 1):
            return other
    if launch and any(earlier in launch.shaped_by and earlier.site.unit is not unit for earlier in evidence.hidden_by):
        evidence.lower("low", "the size of its launch wraps first, in another file")
    elif evidence.hidden_by:
        evidence.lower("medium", "a value on the way to it is narrowed first")
    return None
