"""The grid and block of a kernel that is launched without its host."""

from __future__ import annotations

import math
import re
from pathlib import Path

from kscan.trace import Run
from kscan_validate.settings import Settings
from kscan_validate.source.assemble import essential_functions
from kscan_validate.source.entry import LAUNCH_INPUTS
from kscan_validate.source.inputs import Inputs
from kscan_validate.source.unit.conditions import conditions_at
from kscan_validate.source.unit.cut import Cut
from kscan_validate.source.unit.outline import Declaration
from kscan_validate.source.unit.tokens import closing, split
from kscan_validate.source.unit.tree import Tree

MAX_THREADS = 1024
_DEFAULT_THREADS = 256
_DEFAULT_SHARED_BYTES = 32 * 1024
_SHARED_EXTENT = re.compile(r"\b(?:local|__local|__shared__) [\w ]+ \[ (\w+) \]")


def add_launch(
    inputs: Inputs, cut: Cut, kernel: Declaration, runs: tuple[Run, Run], settings: Settings, defines: dict[str, str]
) -> None:
    """The grid and block of a kernel that is launched directly. May add the macros that name its group size."""
    configured = settings.function(min(kernel.names))
    macros = cut.tree.macros(cut.units[0])
    required = []
    for axis, word in enumerate(_required_group_size(kernel)):
        default = (runs[0].block or (_DEFAULT_THREADS, 1, 1))[axis]
        file = next((file for file in cut.files.values() if any(m.name == word for m in file.macros)), None)
        is_settable = not file or all(conditions_at(file, t.start) for m, t in file.definitions if m.name == word)
        if word.isidentifier() and is_settable and word not in runs[0].defines:
            defines.setdefault(word, str(default))
        elif word in macros and not is_settable:
            word = "".join(macros[word].body)
        value = str(runs[0].defines.get(word, defines.get(word, word)))
        required.append(int(value) if value.isdigit() else default)

    needs_shared = re.search(r"extern\s+(volatile\s+)?__shared__", " ".join(t.text for t in kernel.tokens))
    values = []
    for run in runs:
        block = configured.block or required or run.block or (_DEFAULT_THREADS,)
        grid = configured.grid or run.grid or (1,)
        shared = configured.shared_bytes or run.shared_bytes or (_DEFAULT_SHARED_BYTES if needs_shared else 0)
        values.append((*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3], shared))
    for name, witness, control in zip(LAUNCH_INPUTS, *values, strict=True):
        inputs.number(name, witness, control)


def pinned_for_launch(run: Run) -> dict[str, int]:
    """Values for macros that the analysis left unfit to launch with, since only the absent host ties them."""
    if not (run.defines and run.calls):
        return {}
    for kernel in essential_functions(Tree(Path(run.calls[0].path).parent), run.calls[:1]):
        block = run.block or (_DEFAULT_THREADS, 1, 1)
        required = list(zip(_required_group_size(kernel), block, strict=False))
        sizes = [int(word) if word.isdigit() else run.defines.get(word, size) for word, size in required]
        if (threads := math.prod(sizes or block)) > MAX_THREADS:
            return {word: size for word, size in required if word in run.defines}
        # A shared array usually has a slot for each thread, and 1 is what a macro gets when nothing needs more.
        extents = _SHARED_EXTENT.findall(" ".join(token.text for token in kernel.tokens))
        return {word: threads for word in extents if run.defines.get(word) == 1 and threads > 1}
    return {}


def _required_group_size(kernel: Declaration) -> list[str]:
    tokens = kernel.tokens
    for index, token in enumerate(tokens[: kernel.parameters]):
        if token.text == "reqd_work_group_size":
            sizes = split(tokens[index + 2 : closing(tokens, index + 1)])
            return ["".join(part.text for part in size) for size in sizes[:3]]
    return []
