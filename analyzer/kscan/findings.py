"""What a scan returns. These are data: only reporters turn them into text.

Paths are relative to the working directory, with forward slashes. Lines and columns start at 1,
columns count characters, and `end_column` is exclusive.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

Confidence = Literal["low", "medium", "high"]
Outcome = Literal["safe", "undecided", "fault"]
OUTCOME_RANK: dict[Outcome, int] = {"safe": 0, "undecided": 1, "fault": 2}
# Why a site is undecided.
Cause = Literal[
    "budget",
    "caller",
    "device",
    "launch",
    "layout",
    "loop",
    "outside",
    "search",
    "syntax",
    "type",
    "unreached",
    "value",
]
CONFIDENCE_RANK: dict[Confidence, int] = {"low": 0, "medium": 1, "high": 2}
# A hang counts as a crash. What is refused is a launch or an allocation.
Harm = Literal["wrong-result", "crash", "refused"]
HARMS: tuple[Harm, ...] = ("wrong-result", "crash", "refused")  # the worst first
# How likely anyone is to run an input.
Rarity = Literal["ordinary", "unusual", "odd"]
RARITIES: tuple[Rarity, ...] = ("ordinary", "unusual", "odd")


class Related(Struct, frozen=True, kw_only=True):
    """Another place that explains a finding."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    message: str
    role: Literal["launch", "grid", "declaration", "use", "argument", "guard", "entry"]
    source: str = ""  # the text of the lines, up to six


class Witness(Struct, frozen=True, kw_only=True):
    """An input that passes the host's checks and triggers the fault."""

    values: dict[str, int]  # in the user's terms, such as "x.size(0)" or "rows"
    bytes: int  # GPU memory that the input needs at least
    shapes: dict[str, tuple[int, ...]] = {}  # whole shapes of the tensors among `values`
    reaches: int = 0  # the true value of the faulty expression
    limit: int = 0  # the largest value that would have been right
    threshold: str = ""  # where the failing inputs begin, such as "rows * cols > 2^31"
    rarity: Rarity | None = None  # None at low confidence, where no natural example is sought
    doublings: int = 0  # that take a typical input to this one; those of a size that the model fixes count twice
    lengths: dict[str, int] = {}  # the elements that a large buffer holds at least, where its shape is not known
    partial: bool = False  # the code reads other sizes too, which are whatever matches these
    after: str = ""  # a place that this input makes fail earlier, such as "scale.cu:12"
    expression: str = ""  # what `reaches` is the value of, if the finding quotes only a part of it that fits here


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
    smallest: Witness | None = None  # the input that needs the least memory, if `witness` is a more natural one
    harm: Harm = "wrong-result"
    group: str = ""  # shared by the findings that one patch cures
    cause: str = ""  # what they have in common, if there are several
    way_in: Related | None = None  # the definition of `entry`
    calls: tuple[str, ...] = ()  # the functions that lead from there to the expression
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

    def __eq__(self, other: object) -> bool:
        """Its group depends on what else was scanned, and so does not count."""
        if not isinstance(other, Finding):
            return NotImplemented
        return self.id == other.id and astuple(replace(self, group=other.group, cause=other.cause)) == astuple(other)

    def __hash__(self) -> int:
        return hash(self.id)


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
    kernels: tuple[str, ...] = ()  # that run it, or are fed by it


class Limit(Struct, frozen=True, kw_only=True):
    """A bound on an entry's arguments, and the site that fails past it."""

    limit: str  # such as "x.numel() <= 2^31"
    proved: bool  # False if only the failure past it was shown, and not that the site is safe within it
    harm: Harm
    path: str
    line: int
    column: int
    finding: str = ""  # its id; empty if the scan has none there


class Headroom(Struct, frozen=True, kw_only=True):
    """How far one size of a given input can grow, or must shrink, to be safe."""

    size: str  # such as "x.size(0)"
    given: int
    most: int  # the largest value that was proved safe
    then: Literal["fault", "undecided", "refused", "memory"]  # what lies past it


class EntrySizes(Struct, frozen=True, kw_only=True):
    """What is safe for one way in: a binding, a registered operator or an exported launcher."""

    entry: str
    path: str
    line: int
    outcome: Outcome | Literal["refused"]  # for the given input, or else for all inputs
    limit: str = ""  # all of `limits`, joined by " and "
    limits: tuple[Limit, ...] = ()
    findings: tuple[str, ...] = ()  # the ids of those that set the limits, or that the given input triggers
    reason: str = ""
    undecided: int = 0  # sites with no outcome, for the given input or else within the limits
    input: dict[str, tuple[int, ...]] = {}  # as given
    headroom: Headroom | None = None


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
    """Findings in rank order. Iterating gives the findings."""

    findings: tuple[Finding, ...]
    summary: Summary
    paths: tuple[str, ...] = ()  # the files that were scanned
    sites: tuple[Site, ...] = ()  # only after an audit
    entries: tuple[EntrySizes, ...] = ()  # only from `safe_sizes`

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)
