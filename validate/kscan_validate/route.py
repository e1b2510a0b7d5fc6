"""What a way of confirming findings must provide, and what it is given."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from kscan.findings import Finding
from kscan.options import Options
from kscan.project.root import find_root
from kscan.trace import Trace
from kscan.verdict import Verdict
from kscan_validate.bundle import Repro
from kscan_validate.settings import Settings

# Where the machine with the source also has the GPU, each build waits until its repro is due.
# "likely entries" stops at one whose call holds no guess.
Builds = Literal["nothing", "one entry", "likely entries", "every entry"]


@dataclass(frozen=True)
class Workspace:
    """The machine that has the source. It may have no GPU."""

    bundle: Path
    options: Options
    settings: Settings
    cache: Path  # a folder that outlives the run
    neighbours: tuple[Finding, ...] = ()  # every finding in the scanned files, whatever its confidence
    traces: Mapping[str, Trace] = field(default_factory=dict)  # theirs, by id
    builds: Builds = "likely entries"


def root_of(finding: Finding, workspace: Workspace) -> Path:
    return workspace.options.root or find_root(Path(finding.path).resolve())


@dataclass(frozen=True)
class Session:
    """The machine that runs a bundle. It may have no source and no compiler."""

    bundle: Path
    timeout: float  # seconds for one repro, after which the runner kills it
    cache: Path
    status: Callable[[str], None]  # tells the user about a slow step of `warm_up`
    gpu_memory: int = 0  # of the GPU that `run` sees
    gpu_arch: str = ""  # such as "sm_90" or "gfx942"
    is_shared: bool = False  # other repros may be using that GPU


@dataclass(frozen=True)
class Declined:
    """What was prepared cannot reach the code, so the source should be built, or more of it."""

    reason: str
    verdict: Verdict | None = None  # what stands if it is not


@dataclass(frozen=True)
class NeedsWholeGpu:
    """Memory ran out while other repros held some, so this one should run again alone."""


Answer = Verdict | Declined | NeedsWholeGpu


class Route(Protocol):
    name: str

    def accepts(self, finding: Finding, trace: Trace | None) -> bool:
        """Whether to try this route. Quick, and imports no torch."""

    def prepare(self, repros: Sequence[Repro], workspace: Workspace) -> Iterator[Repro]:
        """Yield each repro, in any order, with its `plan` or its `problem`. Files go in `bundle / repro.name`."""

    def warm_up(self, repros: Sequence[Repro], session: Session) -> None:
        """Do what the repros share, once, before the workers fork. Use the GPU only through `isolated`."""

    def run(self, repro: Repro, session: Session) -> Answer:
        """Called in a process of its own that sees one GPU and has not initialised it.

        Put each step that may fault the GPU in `isolated`. Paths in the verdict are relative to the bundle.
        """
