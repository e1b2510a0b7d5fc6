"""The names under which Python can call a project's C++ functions."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from kscan.source import decode
from kscan_validate.operator.call_graph import SUFFIXES, CallGraph

# pybind11's `def`, and the dispatcher's `def`, `impl` and `op`: a name or a schema, and then what implements it.
_BINDING = re.compile(
    r"""\.\s*(?:def|impl|op)\s*\(\s*(?:\w+\()?"(?:\w+::)?(?P<name>\w+)[^"]*"(?P<rest>(?:(?!\.\s*(?:def|impl|op)\b)[^;])*)"""
)
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


def project_graph(root: Path) -> CallGraph:
    paths = [path for path in sorted(root.rglob("*")) if path.suffix in SUFFIXES and _is_source(path, root)]
    return CallGraph(paths, _bound_names(paths))


def _is_source(path: Path, root: Path) -> bool:
    folders = path.relative_to(root).parts[:-1]
    return path.is_file() and not any(name.startswith(".") or name == "site-packages" for name in folders)


def _bound_names(paths: Sequence[Path]) -> dict[str, set[str]]:
    names = defaultdict(set)
    for path in paths:
        for binding in _BINDING.finditer(decode(path.read_bytes())):
            for function in re.findall(r"[A-Za-z_]\w*", _STRING.sub("", binding["rest"])):
                names[function].add(binding["name"])
    return names
