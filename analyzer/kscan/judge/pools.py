"""Buffers from an allocator that takes its length in 32 bits.

No offset into one can pass 32 bits before the allocation has failed. That is one fault, and not one in each kernel.
"""

from __future__ import annotations

from collections import Counter

from kscan.symbolic.locations import Location
from kscan.symbolic.observations import Hazard, Observations
from kscan.symbolic.values import Buffer, Pointer, Tensor


def _allocator(hazard: Hazard) -> Location | None:
    """One parameter that the whole lengths of several allocations on the way are narrowed to."""
    earlier = (fact.hazard for fact in hazard.path.since() if fact.hazard and fact.hazard.kind == "narrowing")
    passed = (other for other in earlier if other.site.role == "parameter")
    sites = [other.site for other in passed if any(use.kind == "length" and taint.covered for use, taint in other.uses)]
    counts = Counter(site.node for site in sites if site.node is not hazard.site.node)
    return next((site for site in sites if counts[site.node] > 1), None)


def _is_kept(seen: Observations, hazard: Hazard, buffer: Buffer) -> bool:
    """It is no argument of the entry, but an element of a container or a tensor whose making was not seen."""
    entry = hazard.activation
    while entry and entry.caller:
        entry = entry.caller
    if entry is None or any(isinstance(a, Tensor | Pointer) and a.buffer is buffer for a in entry.arguments):
        return False
    places = (seen.shapes.get(symbol) for symbol in seen.symbols_in(buffer.shape.numel.mask if buffer.shape else 0))
    return "[i]" in buffer.name or any(place and place[0] == buffer.name for place in places)


def behind(seen: Observations, hazard: Hazard) -> Location | None:
    """The allocator that the buffers of a kernel's hazard seem to come from."""
    launch = next((use.launch for use, _ in hazard.uses if use.launch), None)
    allocator = _allocator(hazard) if launch else None
    if launch is None or allocator is None:
        return None
    buffers = [use.buffer for use, _ in hazard.uses if use.buffer] or launch.buffers
    return allocator if any(not buffer.local and _is_kept(seen, hazard, buffer) for buffer in buffers) else None
