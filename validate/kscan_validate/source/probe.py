"""The probed build: each flagged expression computes what it did, and records the first time that it wraps."""

from __future__ import annotations

import re

from kscan.findings import Finding
from kscan_validate.source.fault import Fault, rewrite, update_parts
from kscan_validate.source.unit.cut import Splice
from kscan_validate.source.unit.tokens import spell

MAX_SITES = 64  # as in kscan_record.h


def probe(fault: Fault, finding: Finding, site: int, text: str) -> list[Splice]:
    kept = kept_type(finding)

    def checked(left: str, operator: str, right: str, is_root: bool) -> str:
        held = f", {kept}" if is_root and fault.shape == "arithmetic" else ""
        return f"kscan::binary<'{operator[0]}'{held}>({site}, {left}, {right})"

    if fault.shape == "arithmetic":
        probed = rewrite(fault.expression, checked)
    elif fault.shape == "conversion":
        probed = f"(kscan::narrowed<{kept}>({site}, ({spell(fault.expression)})))"
    else:
        target, operator, step = update_parts(fault.expression)
        amount = rewrite(step, checked) if step else "1"
        probed = f"(kscan::update<'{operator}'>({site}, {spell(target)}, {amount}))"
    return fault.splices([(fault.first, fault.last, probed)], text)


def kept_type(finding: Finding) -> str:
    """The finding's type, by a name that every file knows."""
    bits = re.search(r"int(8|16)_t", finding.type)
    width = bits[1] if bits else "16" if "short" in finding.type else "32"
    is_stored_signed = finding.witness is not None and finding.witness.limit == 2 ** (int(width) - 1) - 1
    return f"{'u' if re.search(r'unsigned|uint', finding.type) and not is_stored_signed else ''}int{width}_t"
