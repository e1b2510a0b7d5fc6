"""A site that the analysis left undecided, put as a question for the GPU.

It has no example, so a failure confirms it and a clean run leaves it open.
"""

from __future__ import annotations

import hashlib

from kscan.findings import Finding, Site


def as_finding(site: Site) -> Finding:
    is_launch = "<<<" in site.code or any(place.role == "grid" for place in site.related)
    place = site.path, site.line, site.column, site.end_line, site.end_column
    return Finding(
        id=hashlib.sha256(ascii(place).encode()).hexdigest()[:16],
        rule="grid-limit" if is_launch else "index-overflow",
        confidence="low",
        message=f"undecided: `{site.code}` may {'pass a launch limit' if is_launch else 'overflow'}",
        path=site.path,
        line=site.line,
        column=site.column,
        end_line=site.end_line,
        end_column=site.end_column,
        function=site.function,
        related=site.related,
        doubt=site.reason,
    )
