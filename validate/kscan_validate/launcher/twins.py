"""Edited copies of a project's modules: with every value widened, and with all but one finding's."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from kscan.findings import Edit, Finding
from kscan.python.source.module import Module, nodes
from kscan.source import decode
from kscan.workflow import edits
from kscan_validate.launcher.script import import_path


def _lines_feeding(finding: Finding) -> set[int]:
    """Of the assignments that the finding's statement is computed from."""
    module = Module(finding.path, decode(Path(finding.path).read_bytes()))
    offset = module.source.offset(finding.line, finding.column)
    function, found = module.function_at(offset), [module.statement_at(offset)]
    bindings = function.bindings if function else {}
    for statement in found:
        source = getattr(statement, "iter", None) or getattr(statement, "value", None)
        for name in (node.id for node in nodes(source or statement) if isinstance(node, ast.Name)):
            found += [each for each in bindings.get(name, ()) if each not in found]
    return {line for statement in found[1:] for line in module.lines_around(statement.lineno)}


def feeding(finding: Finding, changes: Iterable[Edit]) -> set[Edit]:
    """Those that widen an operand of the finding, and so would cure it too."""
    lines = _lines_feeding(finding)
    return {change for change in changes if change.path == finding.path and change.line in lines}


def copies(changes: Iterable[Edit], folder: Path, label: str) -> dict[str, str]:
    """Returns each file's name in the folder, by module."""
    by_file, found = defaultdict(set), {}
    for change in changes:
        by_file[Path(change.path).resolve()].add(change)
    for path, own in by_file.items():
        name = import_path(path)[1]
        found[name] = f"{label}.{name}.py"
        (folder / found[name]).write_bytes(edits.apply(path.read_bytes(), own))
    return found
