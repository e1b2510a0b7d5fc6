"""Vary the leads until the profiler shows the flagged kernel, and measure how each variation grows."""

from __future__ import annotations

import functools
import itertools
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from kscan_validate.operator import drafts
from kscan_validate.operator.cases import INTEGER, Case, Experiment
from kscan_validate.operator.direct import direct_backward
from kscan_validate.operator.growth import Candidate, Probe, is_promising
from kscan_validate.operator.journal import journaled, time_limit
from kscan_validate.operator.leads import Lead
from kscan_validate.operator.observations import is_device_fault
from kscan_validate.operator.plan import Target
from kscan_validate.operator.profiling import profile_each
from kscan_validate.operator.script import load_run
from kscan_validate.operator.tiling import DeviceLost, find_axes, first_result_dtype, with_reference

_ENOUGH, _ENOUGH_RECORDED = 24, 8  # candidates; a project's tests have already chosen calls that run the kernel
_MOST_DRAFTS = 160
_TWINS_PER_BATCH = 6
_MOST_RESTARTS = 3
_PROBE_ELEMENTS = 2**23  # past the thresholds that choose kernels for large inputs
_PROBE_SLICES = 2**13  # below the limit of a grid's y and z
_PROBE_BYTES = 2**31
_PROBE_SECONDS = 0.05
_SCOUT_RATIO = 64
_MOST_FAILURES = 2  # of one way to tile a lead, before its other tiles are passed over
_LARGEST_TILE, _MODEST_TILE = 2**24, 2**13  # elements
_SECONDS_A_DRAFT = 4
_SECONDS_TO_START = 15


class _Draft(NamedTuple):
    rank: float
    lead: int
    experiment: Experiment
    is_witness: bool

    @property
    def way(self) -> object:
        """All but the tile's sizes and format."""
        experiment = self.experiment
        return self.lead, experiment.axis, experiment.wrt, experiment.constant, *(x.dtype for x in experiment.inputs)


def search(leads: Sequence[Lead], target: Target, device: str, seconds: float) -> tuple[list[Candidate], str]:
    """The candidates, and the error that ended the search, if one did."""
    candidates: list[Candidate] = []
    remaining, largest_tile = list(leads), _LARGEST_TILE
    for _ in range(_MOST_RESTARTS):
        work = functools.partial(_search, remaining, target, device, seconds, largest_tile)
        entries, attempt = journaled(work, 2 * seconds + _SECONDS_TO_START)
        candidates += [entry for entry in entries if isinstance(entry, Candidate)]
        harmful = [entry for entry in entries if isinstance(entry, int)]
        if len(candidates) >= _enough(leads) / 2:
            break
        if harmful and len(remaining) > 1:
            del remaining[harmful[0]]
        elif attempt.error and largest_tile > _MODEST_TILE:
            largest_tile = _MODEST_TILE  # some kernels take quadratic time in the size of a row
        else:
            break
    return candidates, attempt.error


def _enough(leads: Sequence[Lead]) -> int:
    return _ENOUGH_RECORDED if leads[0].case.is_recorded else _ENOUGH


def _search(
    leads: Sequence[Lead], target: Target, device: str, seconds: float, largest_tile: int
) -> Iterator[Candidate | int]:
    """Yields candidates, and last the position of a lead if it faulted the device."""
    torch.set_num_threads(1)
    if device != "cpu":
        torch.cuda.set_per_process_memory_fraction(min(1.0, _PROBE_BYTES / torch.cuda.mem_get_info()[1]))
    pending: list[_Draft] = []
    for position, lead in enumerate(leads):
        try:
            pending += _drafts(lead, position, target, device)
        except DeviceLost:
            yield position
            return
    distinct: dict[Experiment, _Draft] = {}
    for draft in sorted(pending, key=lambda draft: draft.rank):
        distinct.setdefault(draft.experiment, draft)
    queue = (draft for draft in distinct.values() if draft.experiment.case.elements <= largest_tile)
    found = tried = 0
    enough = _enough(leads)
    failures: Counter[object] = Counter()
    worked = set()
    profile_each([bool], device)  # the profiler is slow to start
    deadline = time.monotonic() + seconds

    def is_late() -> bool:
        # On a busy card, giving up with next to nothing would make the verdict a matter of luck.
        return time.monotonic() > deadline + seconds * (found < enough / 2)

    while found < enough and tried < _MOST_DRAFTS and not is_late():
        batch: list[_Draft] = []
        for draft in queue:
            if failures[draft.way] >= _MOST_FAILURES and draft.way not in worked:
                continue
            try:
                with time_limit(_SECONDS_A_DRAFT):
                    experiment = with_reference(draft.experiment, device)
            except DeviceLost:
                yield draft.lead
                return
            except torch.cuda.OutOfMemoryError:
                continue
            if experiment:
                batch.append(draft._replace(experiment=experiment))
                worked.add(draft.way)
            else:
                failures[draft.way] += 1
            if len(batch) == enough // 2 or is_late():
                break
        if not batch:
            return
        tried += len(batch)
        for entry in _probe(batch, target, device):
            yield entry
            if isinstance(entry, int):
                return
            found += is_promising(entry, target)


def _drafts(lead: Lead, position: int, target: Target, device: str) -> Iterator[_Draft]:
    axes = lead.axes or find_axes(lead.case, device)
    differentiable = [item.name for item in lead.case.inputs if item.differentiable]
    by_input = [(name,) for name in differentiable] if lead.backward else [()]
    ordered = sorted(axes, key=lambda axis: (not axis.tiles, any(owner == INTEGER for owner, _ in axis.slots)))
    for dtype_rank, typed in enumerate(_typed(lead, device) if axes and by_input else ()):
        for axis_rank, along in enumerate(ordered):
            for tile_rank, (tile, is_witness) in enumerate(drafts.tiles(typed, axes, along, target)):
                layouts = list(dict.fromkeys([tile, drafts.channels_last(tile)]))[:: -1 if lead.channels_last else 1]
                modes = (False,) if along.tiles else (False, True)
                for (layout_rank, case), wrt, constant in itertools.product(enumerate(layouts), by_input, modes):
                    rank = lead.rank + tile_rank + 3 * (layout_rank + dtype_rank)
                    experiment = Experiment(
                        case=case, axis=along.slots, wrt=wrt, without_cudnn=lead.without_cudnn, constant=constant
                    )
                    # The witness's shape comes first once. On every lead it would crowd out all other tiles.
                    goes_first = is_witness and position == dtype_rank == layout_rank == 0
                    rank += -1 if goes_first else 1.5 * axis_rank + 2 * is_witness
                    yield _Draft(rank, position, experiment, is_witness)


def _typed(lead: Lead, device: str) -> list[Case]:
    """The lead in the two smallest dtypes that it runs in."""

    def result_dtype(case: Case) -> str:
        return first_result_dtype(Experiment(case=case, without_cudnn=lead.without_cudnn), device)

    if lead.case.is_recorded:  # a project's code may not check its dtypes, so only those of its tests are safe
        return [lead.case]
    narrow = drafts.with_narrow_indices(lead.case)
    base = narrow if narrow != lead.case and result_dtype(narrow) else lead.case
    cases: list[Case] = []
    for dtype in ("float16", "float32") if lead.backward else ("int8", "float16", "float32"):
        case = drafts.with_real_dtype(base, dtype)
        if case in cases or len(cases) == 2:
            continue
        # An operator that widens its result gains nothing from integers.
        if (result := result_dtype(case)) and (dtype != "int8" or result == dtype):
            cases.append(case)
    # 64-bit indices are the usual ones, and only they can number more than 2**31.
    return cases if base is lead.case or not cases else [cases[0], drafts.with_wide_indices(cases[0], lead.case)]


def _probe(batch: list[_Draft], target: Target, device: str) -> Iterator[Candidate | int]:
    planned = [(draft, copies) for draft in batch for copies in _probe_sizes(draft.experiment, target)]
    scouts = _profiles([(draft.experiment, max(2, copies // _SCOUT_RATIO)) for draft, copies in planned], device)
    if is_device_fault(scouts[-1].profile.error):
        yield planned[len(scouts) - 1][0].lead
        return
    runs = [(draft, _bearable(copies, scout)) for (draft, copies), scout in zip(planned, scouts, strict=True)]
    firsts = _profiles([(draft.experiment, copies) for draft, copies in runs], device)
    if is_device_fault(firsts[-1].profile.error):
        yield runs[len(firsts) - 1][0].lead
        return
    reaching = [
        (draft, first, False)
        for (draft, _), first in zip(runs, firsts, strict=True)
        if not first.profile.error and target.launches(first.profile)
    ]
    twins = []
    for draft, first, _ in reaching[:_TWINS_PER_BATCH]:
        try:
            twin = direct_backward(draft.experiment, target.launches(first.profile)[0], device)
        except DeviceLost:
            yield draft.lead
            return
        except torch.cuda.OutOfMemoryError:
            continue
        twins += [(draft._replace(experiment=twin), first.copies)] if twin else []
    twin_firsts = _profiles([(draft.experiment, copies) for draft, copies in twins], device)
    reaching += [(draft, first, True) for (draft, _), first in zip(twins, twin_firsts, strict=False)]
    seconds = _profiles([(draft.experiment, 2 * first.copies) for draft, first, _ in reaching], device)
    for (draft, first, is_direct), second in zip(reaching, seconds, strict=False):
        if is_device_fault(second.profile.error):
            yield draft.lead
        elif not first.profile.error and not second.profile.error and target.launches(second.profile):
            yield Candidate(
                experiment=draft.experiment, probes=(first, second), is_witness=draft.is_witness, is_direct=is_direct
            )


def _bearable(copies: int, scout: Probe) -> int:
    """Fewer copies where one thread does most of the work, or a buffer dwarfs the inputs."""
    seconds = sum(launch.seconds for launch in scout.profile.launches)
    load = max(seconds / _PROBE_SECONDS, 3 * scout.profile.peak_bytes / _PROBE_BYTES)
    return max(scout.copies, min(copies, int(scout.copies / load))) if load else copies


def _probe_sizes(experiment: Experiment, target: Target) -> list[int]:
    grown = [item.shape for item in experiment.inputs if experiment.shape(item, 2) != item.shape]
    elements = max(1, *map(math.prod, grown), *(result.rate for result in experiment.results))
    if target.goal != "grid":
        return [max(2, min(_PROBE_ELEMENTS, target.limit // 8) // elements)]
    large = max(2, _PROBE_ELEMENTS // elements)
    length = experiment.case.sizes()[experiment.axis[0]]
    return list(dict.fromkeys([max(2, min(large, _PROBE_SLICES // length)), large]))


def _profiles(runs: Sequence[tuple[Experiment, int]], device: str) -> list[Probe]:
    steps = [functools.partial(load_run(experiment, device), copies) for experiment, copies in runs]
    with time_limit(2 * _SECONDS_A_DRAFT):
        profiles = profile_each(steps, device) if steps else []
    return [Probe(copies, profile) for (_, copies), profile in zip(runs, profiles, strict=False)]
