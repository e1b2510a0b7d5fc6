"""What a run must have in common with a finding's example before a right result speaks against the finding.

It must go through the finding's own entry, make its launch, be as large where the example is large, and have
every result compared. Each test below narrows the clean runs, and the first to leave none gives the reason.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence

from kscan_validate.operator.cases import INTEGER, plain_name
from kscan_validate.operator.growth import Step
from kscan_validate.operator.plan import Example, Plan, Shape, is_as_large
from kscan_validate.operator.reading import Trial

_Test = tuple[Callable[[Trial], bool], str]

_SLACK = 1.1  # a run passes the limit by a little more than the example does
_SPELLINGS = {
    "true": "1",
    "false": "0",
    "int32_t": "int",
    "uint32_t": "unsigned int",
    "unsigned": "unsigned int",
    "int64_t": "long",
    "uint64_t": "unsigned long",
    "size_t": "unsigned long",
}


def acquitting_trial(trials: Sequence[Trial], plan: Plan) -> Trial | str:
    """A clean run that meets every condition, or the condition that none meets."""
    if plan.example is None:
        return "this bundle does not hold the example's conditions, so make it again"
    clean = [trial for trial in trials if trial.reading in ("refused", "passed")]
    for test, reason in _tests(plan, plan.example):
        clean = [trial for trial in clean if test(trial)]
        if not clean:
            return reason
    return clean[0]


def _tests(plan: Plan, example: Example) -> Iterator[_Test]:
    target = plan.target
    yield (
        lambda trial: not set(target.entered).isdisjoint(trial.entered),
        f"no run went through the finding's entry, `{example.entry}`",
    )
    yield (
        lambda trial: trial.reading == "refused" or _would_show_a_wrap(trial),
        "not every result has a reference to compare with in full",
    )
    yield (
        lambda trial: not trial.instances or any(_is_instance(each, example.template) for each in trial.instances),
        f"no run launched the example's kernel, <{', '.join(each or '_' for each in example.template)}>",
    )
    yield (
        lambda trial: not example.has_twin_launch or _is_told_apart(trial, example),
        "this kernel is launched in several places, and the profiler cannot tell which of them ran",
    )
    if target.goal == "grid":
        yield lambda _: bool(target.grid_dims), "the example does not say which of the grid's dimensions to grow"
    if target.goal == "count":
        yield lambda trial: trial.step.is_short, "no run stopped just short of the limit, as the example does"
    shapes = _large_shapes(plan, example)
    yield lambda _: bool(shapes), "there is no example with a large tensor to hold the run against"
    yield (
        lambda trial: _has_numbers(trial.step, list(example.numbers.values())),
        f"no run had numbers as large as the example's {', '.join(f'`{name}`' for name in example.numbers)}",
    )
    longest = max((extent for shape in shapes.values() for extent in shape), default=0)
    yield (
        lambda trial: trial.reading == "passed" or _grown_extent(trial.step) <= _SLACK * longest,
        "the check may be on an extent that the example keeps smaller",
    )
    for name, shape in shapes.items():
        yield (
            lambda trial, name=name, shape=shape: _is_as_large(trial.step, name, shape, target.limit),  # type: ignore[misc]
            f"no run was as large as the example's `{name}` {shape} in the same dimensions",
        )


def unmet_by_failure(trial: Trial, plan: Plan) -> str:
    """What this finding needs that a failing run lacks, where another finding explains the failure."""
    others = [site for site in plan.suspects if not site.plane]
    if plan.suspects and plan.example and not (plan.example.shapes or plan.example.numbers):
        return f"{plan.suspects[0].seen_from(plan.site)} explains that, and this line has no example"
    if not others or plan.target.goal not in ("offset", "count"):
        return ""
    shapes, limit = trial.step.experiment.shapes(trial.step.size.copies), plan.target.limit
    explained = f"{others[0].seen_from(plan.site)} explains that, and this line's example passes the limit"
    if (rank := plan.site.plane) and not any(2 * math.prod(shape[-rank:]) > limit for shape in shapes.values()):
        return f"{explained} within its last {rank} dimensions"
    if trial.step.experiment.case.is_recorded and plan.example:
        named = [name for name in _large_shapes(plan, plan.example) if plain_name(name) in shapes]
        if named and not any(2 * math.prod(shapes[plain_name(name)]) > limit for name in named):
            return f"{explained} in `{named[0]}`"
    return ""


def _would_show_a_wrap(trial: Trial) -> bool:
    """A sum hardly changes when a wrap reads another copy, so it counts only beside a result of the same kernel."""
    experiment = trial.step.experiment
    has_other_sums = experiment.laws != {"repeats"} and bool(trial.companions)
    return experiment.is_compared_in_full and experiment.shows_misplaced_rows and not has_other_sums


def _large_shapes(plan: Plan, example: Example) -> dict[str, Shape]:
    shapes = example.shapes
    return {name: shape for name, shape in shapes.items() if plan.target.is_reached_by(shape, shapes.values())}


def _is_as_large(step: Step, name: str, example: Shape, limit: int) -> bool:
    """Where the run has a tensor of the same name, it must be that one."""
    shapes = step.experiment.shapes(step.size.copies)
    own = shapes.get(plain_name(name))
    return is_as_large([own] if own else shapes.values(), example, limit)


def _grown_extent(step: Step) -> int:
    return step.experiment.case.sizes()[step.experiment.axis[0]] * step.size.copies


def _has_numbers(step: Step, numbers: Sequence[int]) -> bool:
    """Whether the call has an integer argument for each of these that is at least as large."""
    experiment = step.experiment
    given = [
        value * step.size.copies if (INTEGER, position) in experiment.axis else value
        for position, value in enumerate(experiment.case.integers)
    ]
    pairs = zip(sorted(given, reverse=True), sorted(numbers, reverse=True), strict=False)
    return len(given) >= len(numbers) and all(ours >= theirs for ours, theirs in pairs)


def _is_instance(seen: Sequence[str], wanted: Sequence[str | None]) -> bool:
    """Whether constants and index types agree. With another number of them, the kernel has changed since."""
    pairs = zip(map(_comparable, seen), map(_comparable, wanted), strict=False)
    return len(seen) != len(wanted) or all(ours is None or ours == theirs for theirs, ours in pairs)


def _is_told_apart(trial: Trial, example: Example) -> bool:
    has_constants = any(map(_comparable, example.template))
    return has_constants and any(len(each) == len(example.template) for each in trial.instances)


def _comparable(argument: str | None) -> str | None:
    """An integer, or an integer type, in one spelling. None for anything else."""
    text = re.sub(r"^\(.*\)|^std::|(?<=\d)[ul]+$", "", (argument or "").strip())
    text = _SPELLINGS.get(text, text)
    return text if re.fullmatch(r"-?\d+|(unsigned )?(int|long)", text) else None
