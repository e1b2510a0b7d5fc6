"""What a scan returns. These are data: only reporters turn them into text.

Paths are relative to the working directory, with forward slashes. Lines and columns start at 1,
columns count characters, and `end_column` is exclusive.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

Confidence = Literal["low", "medium", "high"]
Outcome = Literal["safe", "undecided", "fault"]
OUTCOME_RANK: dict[Outcome, int] = {"safe": 0, "undecided": 1, "fault": 2}
# Why a site is undecided.
Cause = Literal[
    "budget", "caller", "launch", "layout", "loop", "outside", "search", "syntax", "type", "unreached", "value"
]
CONFIDENCE_RANK: dict[Confidence, int] = {"low": 0, "medium": 1, "high": 2}


class Related(Struct, frozen=True, kw_only=True):
    """Another place that explains a finding."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    message: str
    role: Literal["launch", "grid", "declaration", "use", "argument", "guard"]
    source: str = ""  # the text of the lines, up to six


class Witness(Struct, frozen=True, kw_only=True):
    """An input that passes the host's checks and triggers the fault."""

    values: dict[str, int]  # in the user's terms, such as "x.size(0)" or "rows"
    bytes: int  # GPU memory that the input needs
    shapes: dict[str, tuple[int, ...]] = {}  # whole shapes of the tensors among `values`
    reaches: int = 0  # the true value of the faulty expression
    limit: int = 0  # the largest value that would have been right


class Edit(Struct, frozen=True, kw_only=True):
    """Replace a range of a file. An empty range inserts."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    text: str


class Finding(Struct, frozen=True, kw_only=True):
    id: str  # survives edits elsewhere in the file, and reformatting
    rule: str
    confidence: Confidence
    message: str
    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    function: str
    related: tuple[Related, ...] = ()
    witness: Witness | None = None
    function_line: int = 0  # where the function's definition starts, template header included
    kernels: tuple[str, ...] = ()  # the kernels that run, or are fed by, the faulty code
    entry: str = ""  # the host function that takes the witness
    type: str = ""  # the C type that the value is computed or stored in
    label: str = ""  # a few words for the marked expression
    help: str = ""  # the smallest fix, in words
    doubt: str = ""  # why the confidence is not high
    fix: tuple[Edit, ...] = ()  # empty where no edit is known to be harmless
    source: str = ""  # the text of the lines, up to six
    withheld: str = ""  # why `fix` is empty, for a fault of a kind that can have one


class Site(Struct, frozen=True, kw_only=True):
    """A launch, or an operation in 32 bits or in an unresolved type whose value reaches an address, length or bound."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    function: str
    outcome: Outcome
    reason: str
    related: tuple[Related, ...] = ()
    code: str = ""  # the expression, shortened
    cause: Cause | None = None  # for an undecided site
    finding: str = ""  # for a fault, the id of the finding whose example makes it fail


class Problem(Struct, frozen=True, kw_only=True):
    """A file, or a kernel in it, that was not analysed in full."""

    path: str
    reason: str
    line: int = 0
    function: str = ""


class Summary(Struct, frozen=True, kw_only=True):
    files: int = 0
    kernels: int = 0
    kernels_not_analyzed: int = 0
    hidden: int = 0  # findings below the confidence asked for
    kernels_launched: int = 0  # evaluated from a resolved launch
    kernels_safe: int = 0  # all of whose sites are
    kernels_faulty: int = 0  # at any confidence
    kernels_undecided: int = 0  # the rest, with those that were not analysed
    skipped: tuple[Problem, ...] = ()  # files
    not_analyzed: tuple[Problem, ...] = ()  # kernels
    warnings: tuple[Problem, ...] = ()


class ScanResult(Struct, frozen=True, kw_only=True):
    """Findings, surest and cheapest to trigger first. Iterating gives the findings."""

    findings: tuple[Finding, ...]
    summary: Summary
    paths: tuple[str, ...] = ()  # the files that were scanned
    sites: tuple[Site, ...] = ()  # only after an audit

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)
