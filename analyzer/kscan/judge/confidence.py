"""Every reason to be less than sure of a witness."""

from __future__ import annotations

from functools import reduce

from kscan.judge.evidence import Evidence
from kscan.solve.search import Start
from kscan.symbolic import terms
from kscan.symbolic.integers import INT32, UNRESOLVED
from kscan.symbolic.observations import Hazard, Launch, Use
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import GROWING, Symbol, Term

_MUCH_MEMORY = 96 * 10**9
_FEW = 16
_LARGE_ADDEND = 1 << 24
_WIDE_WINDOW = 1 << 12
_LAUNCH_SHAPE = ("threadIdx", "blockIdx", "blockDim", "gridDim")


def weigh(evidence: Evidence, facts: list[Path], start: Start, gpu_memory: int) -> None:
    """For any question."""
    point = evidence.found
    large = [symbol for symbol in point.assigned if symbol.kind in GROWING and point.value(symbol) > 2]
    if evidence.question.term.op == "const":
        evidence.lower("medium", "it fails for every input, so its code may never run")
    elif all(point.value(symbol) <= _FEW for symbol in large):
        evidence.lower("low", "no size of the input has a part in it")
    _weigh_entry(evidence)
    _weigh_checks(evidence, facts, start, sum(symbol.mask for symbol in large))
    _weigh_values(evidence, large)
    _weigh_dtypes(evidence, facts)
    if evidence.confidence != "low":
        if evidence.witness.bytes > gpu_memory:
            evidence.lower("low", "it needs more memory than the GPU has")
        elif _work_items(evidence) > gpu_memory:
            evidence.lower("low", "its grid covers more items than the GPU has bytes")
        elif evidence.touched > 2 * gpu_memory:
            evidence.lower("low", "the kernel seems to touch far more memory than the GPU has")
        elif evidence.touched > gpu_memory:
            evidence.lower_by_one("the kernel seems to touch more memory than the GPU has")
        elif evidence.witness.bytes > max(gpu_memory // 2, _MUCH_MEMORY):
            evidence.lower_by_one("it needs most of the GPU's memory, and what else is allocated is not known")


def _work_items(evidence: Evidence) -> int:
    """The most that the grid is rounded up from, or its count of blocks."""
    launch = evidence.question.launch
    if launch is None or launch.site is None:
        return 0
    shared_out = [part.args[0] for size in launch.grid for part in terms.parts(size) if part.op == "/"]
    return max(map(evidence.value, [*shared_out, reduce(terms.mul, launch.grid)]))


def _weigh_entry(evidence: Evidence) -> None:
    seen, launch = evidence.question.seen, evidence.question.launch
    if seen.unlikely:
        evidence.lower("low", seen.unlikely)
    if launch and launch.dead:
        evidence.lower("low", "nothing launches the kernel, tests and dead branches aside")
    if launch and launch.site is None:
        evidence.lower("medium", "the launch is not in the tree")
    if launch and launch.wrapper:
        evidence.lower("medium", f"`{launch.wrapper}` is taken to launch the kernel")
    if seen.doubt:
        evidence.lower("medium", seen.doubt)


def _weigh_checks(evidence: Evidence, facts: list[Path], start: Start, grown: int) -> None:
    if evidence.search.unmet or any(condition.mask & grown for condition in start.dropped):
        evidence.lower("medium", "a check on the way was not understood")
    mask = 0
    for fact in facts:
        mask |= fact.condition.mask if fact.kind in ("branch", "check", "doubt") else 0
    for symbol in evidence.search.repairer.symbols(mask, evidence.found):
        if symbol.derived_from & grown:
            evidence.lower("medium", f"`{symbol.name}` may refuse the input")


def _weigh_values(evidence: Evidence, large: list[Symbol]) -> None:
    question = evidence.question
    for symbol in large:
        # An index into a tensor can be as large as the tensor; anything else that is loaded is a guess.
        if symbol.kind == "loaded" and not (question.bounded_index and symbol.mask & question.term.mask):
            evidence.lower("medium", f"it needs a large value in `{symbol.name}`")
        elif symbol.mask & question.seen.external & (question.term.mask if symbol.kind == "extent" else -1):
            evidence.lower("medium", f"what sets `{symbol.name}` is not known")
    if question.launch is None or question.launch.site is not None:
        for symbol in question.seen.symbols_in(question.term.mask):
            if symbol.kind == "setting" and not symbol.mask & question.seen.tuned:
                evidence.lower("medium", f"no caller says what `{symbol.name}` is")
    for symbol in question.seen.symbols_in(question.term.mask & question.seen.tuned):
        if evidence.found.value(symbol) != symbol.default:  # each varies alone, so no config need have this mix
            evidence.lower("medium", f"it needs another `{symbol.name}` than the first autotuning config has")
    for symbol in question.seen.symbols_in(question.term.mask & question.seen.guessed_ints):
        evidence.lower("medium", f"`{symbol.name}` is taken to be an `int`")
    for symbol in _decisive(question.term, evidence):
        name = f"`{symbol.name}`" if symbol.name else "an operand"
        evidence.lower("medium", f"the value of {name} is a guess")


def _weigh_dtypes(evidence: Evidence, facts: list[Path]) -> None:
    """The value has 32 bits only if some tensor's integers do, and no check says what they are."""
    seen, origin = evidence.question.seen, evidence.question.origin
    mask = origin.condition.mask & seen.open_dtypes if origin.kind == "branch" else 0
    for fact in facts if mask else ():
        mask &= ~fact.condition.mask if fact.kind == "check" else -1
    for symbol in seen.symbols_in(mask):
        evidence.lower("medium", f"`{symbol.name}` is taken to be int32")


def _decisive(term: Term, evidence: Evidence) -> list[Symbol]:
    """The opaque symbols that the result hangs on."""
    point, goal = evidence.found, evidence.search.goal
    opaque = [symbol for symbol in evidence.search.repairer.symbols(term.mask, point) if symbol.kind == "opaque"]
    reached = goal.value(point)
    return [s for s in opaque if any(goal.value(point.moved(s, v)) * 16 < reached for v in (1, min(s.high, 1 << 14)))]


def weigh_wrap(hazard: Hazard, use: Use, evidence: Evidence) -> None:
    """For a 32-bit value that wraps."""
    if use.launch is not None and use.launch.site is None:
        _weigh_unseen_launch(hazard, use, use.launch, evidence)
    _weigh_use(hazard, use, evidence)
    if hazard.kind == "counter" and hazard.operands[1].type is UNRESOLVED:
        with_launch = use.launch is not None and use.launch.site is not None
        evidence.lower(
            "medium" if with_launch else "low", "the type of its bound is not known, and is taken to be wider"
        )
    divided = use.kind == "address" and not any(taint.covered for _, taint in hazard.uses)
    if evidence.confidence == "high" and not divided and _fills_no_buffer(hazard, evidence):
        # Sizes from different tensors are usually tied in ways that no check spells out.
        evidence.lower("medium", "no buffer in the example is as large as the value")
    if hazard.kind == "round-up" and evidence.value(hazard.operands[1].term, evidence.found) < _WIDE_WINDOW:
        evidence.lower("medium", "only counts just below the limit trigger it")


def weigh_sum(hazard: Hazard, use: Use, evidence: Evidence) -> None:
    """For a sum or a step. It matters in practice if it wraps well before either operand would."""
    smaller = min((evidence.value(operand.term, evidence.found) for operand in hazard.operands), default=0)
    two_counts = use.kind == "address" and len(hazard.operands) == 2 and smaller >= _LARGE_ADDEND
    tile_end = use.kind == "bound" and smaller >= _WIDE_WINDOW and any(o.term.op == "const" for o in hazard.operands)
    if evidence.rank and hazard.kind == "operation" and (tile_end or (two_counts and evidence.question.spans)):
        weigh_wrap(hazard, use, evidence)
        evidence.lower("medium", "each operand fits, and only their sum does not")
    elif hazard.term.op == "<<" and hazard.meets_64_bits and use.kind in ("address", "length", "launch"):
        evidence.lower("medium", "nothing limits the shift, though its result is kept in 64 bits")
    else:
        evidence.lower("low", "only an extreme input triggers it")


def _fills_no_buffer(hazard: Hazard, evidence: Evidence) -> bool:
    return 0 < evidence.witness.bytes < hazard.limit // 2


def _weigh_unseen_launch(hazard: Hazard, use: Use, launch: Launch, evidence: Evidence) -> None:
    seen = evidence.question.seen
    of_arguments = any(
        s.kind != "setting" and not s.name.startswith(_LAUNCH_SHAPE) for s in seen.symbols_in(hazard.term.mask)
    )
    if hazard.kind == "step" or not (of_arguments or hazard.term.varying):
        evidence.lower("low", "it takes a very large grid, and the launch is not in the tree")
    elif launch.called:
        two_sizes = hazard.kind in ("product", "accumulation") and all(operand.term.mask for operand in hazard.operands)
        grown = launch.kernel or any(
            s.kind == "scalar" and evidence.found.value(s) > 2 and "Dim" not in s.name for s in seen.symbols
        )
        if not (grown and two_sizes and of_arguments and use.kind == "address"):
            evidence.lower("low", "its callers could not be followed, and they probably bound it")
    extents = [other.extent for other, _ in hazard.uses if other.extent is not None]
    arguments = [e for e in extents if isinstance(e, Symbol) and e.kind == "scalar" and e.name not in seen.defines]
    if hazard.kind == "product" and arguments:
        evidence.lower("low", "it is a position along one axis, whose 32-bit extent it is compared with")
    if evidence.confidence != "low" and _fills_no_buffer(hazard, evidence):
        evidence.lower("low", "the launch is not in the tree, and no buffer in the example is as large as the value")


def _weigh_use(hazard: Hazard, use: Use, evidence: Evidence) -> None:
    symbols = evidence.question.seen.symbols_in(hazard.term.mask)
    large = [symbol for symbol in symbols if symbol in evidence.found.assigned and evidence.found.value(symbol) > 2]
    of_data = (
        use.kind not in ("address", "length", "launch") and large and all(symbol.kind == "loaded" for symbol in large)
    )
    stored_product = use.kind == "stored" and hazard.kind == "product"
    is_an_offset = hazard.meets_64_bits and all(operand.term.op != "const" for operand in hazard.operands)
    if stored_product and not hazard.type.signed and hazard.limit > INT32.maximum and not is_an_offset:
        evidence.lower("low", "unsigned arithmetic that is only stored is often meant to wrap")
    elif use.kind == "stored" and hazard.term.op in ("|", "<<"):
        evidence.lower("low", "it looks like the packing of bits")
    elif of_data or (stored_product and any(symbol.kind == "loaded" for symbol in symbols)):
        evidence.lower("low", "it looks like arithmetic on data, not on sizes")
    elif use.kind in ("call", "decision") and any(
        symbol.kind != "extent" and symbol.mask & evidence.question.seen.external for symbol in large
    ):
        evidence.lower("low", "neither where it comes from nor where it goes is known")
    elif use.kind == "scale":
        of_tensors = all(symbol.kind in ("extent", "total") for symbol in large)
        evidence.lower("medium" if of_tensors else "low", "it goes into a result, not into an address")
    elif use.kind in ("call", "decision") and [symbol.kind for symbol in large] == ["scalar"]:
        evidence.lower("low", "it takes one absurd argument, and nothing shows that to be a size")
    elif use.kind == "call":
        on_device = hazard.activation and hazard.activation.launch
        evidence.lower("low" if on_device else "medium", f"what `{use.name or 'the callee'}` does with it is not known")
    elif use.kind == "decision":
        # The host compares in 64 bits where it expects the value to be large.
        expected = use.extent is None or all(symbol.kind in ("extent", "scalar") for symbol in large)
        evidence.lower("medium" if expected else "low", "it only steers the host code")
    elif use.kind == "stored":
        evidence.lower("medium", "what reads the stored value is not known")


def weigh_threads(launch: Launch, evidence: Evidence) -> None:
    """For a grid with too many threads."""
    if launch.unread:
        evidence.lower("medium", "the kernel is in another file, and may need more memory for each block")


def weigh_blocks(launch: Launch, evidence: Evidence) -> None:
    """For a grid that is too tall."""
    if evidence.value(terms.mul(*launch.grid[1:])) > INT32.maximum:
        evidence.lower("low", "it takes more than 2^31 blocks along y and z")


def weigh_block(launch: Launch, evidence: Evidence) -> None:
    """For a block with too many threads."""
    if evidence.confidence == "medium" and evidence.question.term.mask and not any(size.args for size in launch.block):
        evidence.lower("low", "a block size that was not traced to its source is most likely a tuned constant")
