"""From a C++ function up to the operators that can call it: in aten, those of `native_functions.yaml`.

The graph goes by names alone, so it may hold too much. The profiler has the last word.
"""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from kscan.cpp.frontend.directives import preprocess
from kscan.cpp.frontend.mask import mask
from kscan.cpp.frontend.outline import outline
from kscan.errors import KscanError, LimitExceeded
from kscan.source import SourceText, decode

NATIVE_FUNCTIONS = Path("aten/src/ATen/native/native_functions.yaml")
_HEADERS = (".h", ".cuh", ".hpp")
SUFFIXES = (".cu", ".hip", ".cpp", ".cc", ".cxx", *_HEADERS)
_OTHER_BACKENDS = {"cpu", "mps", "metal", "vulkan", "mkldnn", "xnnpack", "xpu", "hip", "test", "benchmarks"}
_WORD = re.compile(r"[A-Za-z_]\w*")
_GPU_KEY = re.compile(r"CUDA|Composite")
_NAMED_BY_MACRO = re.compile(r"(?:TORCH_IMPL_FUNC|REGISTER_(?:CUDA_)?DISPATCH)\s*\(\s*(\w+)")
_MOST_FUNCTIONS = 400


class _Definition(NamedTuple):
    path: Path
    names: tuple[str, ...]
    lines: range
    words: frozenset[str]
    is_local: bool  # only its own file can name it
    is_kernel: bool


def find_tree(path: Path) -> Path | None:
    """The root of the PyTorch tree whose aten holds this file."""
    for folder in path.resolve().parents:
        if folder.name == "aten" and (folder.parent / NATIVE_FUNCTIONS).is_file():
            return folder.parent
    return None


def aten_graph(root: Path) -> CallGraph:
    aten = root / "aten"
    paths = (path for path in sorted(aten.rglob("*")) if _OTHER_BACKENDS.isdisjoint(path.relative_to(aten).parts))
    return CallGraph([path for path in paths if path.suffix in SUFFIXES and path.is_file()], _implementations(root))


def _implementations(root: Path) -> dict[str, set[str]]:
    """The operators that each C++ function implements on a GPU."""
    path = root / NATIVE_FUNCTIONS
    implemented = defaultdict(set)
    try:
        entries: Any = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        for entry in entries:
            name = re.split(r"[.(]", entry["func"])[0]
            dispatch = entry.get("dispatch") or {"Composite": f"{name}, {name}_out, {name}_symint"}
            for keys, functions in dispatch.items():
                for function in _WORD.findall(functions) if _GPU_KEY.search(keys) else ():
                    implemented[function].add(name.rstrip("_"))
    except (OSError, yaml.YAMLError, TypeError, KeyError, AttributeError) as error:
        raise KscanError(f"cannot read {path} as a list of operators: {error}") from error
    return implemented


class CallGraph:
    def __init__(self, paths: Sequence[Path], implemented: Mapping[str, set[str]]) -> None:
        """`implemented` gives the names under which Python can call a C++ function."""
        self._paths = paths
        self._implemented = implemented
        self._definitions = functools.cache(self._read_definitions)

    def operators(self, path: Path, line: int) -> set[str]:
        """The operators that can reach the function at this line."""
        pending = [item for item in self._definitions(path.resolve()) if line in item.lines]
        seen = set(pending)
        found: set[str] = set()
        while pending and len(seen) < _MOST_FUNCTIONS:
            callee = pending.pop(0)
            own = {operator for name in callee.names for operator in self._implemented.get(name, ())}
            if own and not callee.is_kernel:
                found |= own
                continue
            callers = [caller for caller in self._callers(callee) if caller not in seen]
            seen.update(callers)
            pending += callers
        return found

    def kernels(self, path: Path, line: int) -> set[str]:
        """The kernels that run the function at this line, or else those that it launches."""
        own = [item for item in self._definitions(path.resolve()) if line in item.lines]
        pending, seen, found = list(own), set(own), set()
        while pending and len(seen) < _MOST_FUNCTIONS:
            callee = pending.pop(0)
            if callee.is_kernel:
                found |= set(callee.names)
                continue
            callers = [caller for caller in self._callers(callee) if caller not in seen]
            seen.update(callers)
            pending += callers
        nearby = (item for item in self._definitions(path.resolve()) if item.is_kernel)
        return found or {name for item in nearby for name in item.names if any(name in each.words for each in own)}

    def kernels_named(self, name: str) -> int:
        """How many kernels have this name."""
        definitions = (item for path in self._files.get(name, ()) for item in self._definitions(path))
        return sum(item.is_kernel and name in item.names for item in definitions)

    def _callers(self, callee: _Definition) -> Iterator[_Definition]:
        for name in callee.names:
            for path in [callee.path] if callee.is_local else self._files.get(name, ()):
                definitions = self._definitions(path)
                if path == callee.path or not any(item.is_local and name in item.names for item in definitions):
                    yield from (item for item in definitions if name in item.words and name not in item.names)

    @functools.cached_property
    def _files(self) -> dict[str, list[Path]]:
        """The files that mention each word."""
        files = defaultdict(list)
        for path in self._paths:
            for word in set(_WORD.findall(decode(path.read_bytes()))):
                files[word].append(path)
        return files

    def _read_definitions(self, path: Path) -> list[_Definition]:
        source = SourceText(decode(path.read_bytes()))
        try:
            prepared = preprocess(mask(source.text), {}, ())
        except LimitExceeded:
            return []
        is_header = path.suffix in _HEADERS
        definitions = []
        for chunk in outline(prepared.text):
            text = prepared.text[chunk.start : chunk.stop]
            head = text.partition("{")[0]
            named = _NAMED_BY_MACRO.search(head)
            if not named and chunk.kind not in ("function", "record"):
                continue
            is_kernel = "__global__" in head
            is_hidden = is_kernel or "" in chunk.scope or bool(re.search(r"\bstatic\b", head))
            names = [name for name in chunk.names if not re.fullmatch(r"[A-Z0-9_]+|__\w+|operator", name)]
            definitions.append(
                _Definition(
                    path=path,
                    names=(named[1],) if named else tuple(names[:1]),
                    lines=range(source.position(chunk.start)[0], source.position(chunk.stop)[0] + 1),
                    words=frozenset(_WORD.findall(text)),
                    is_local=is_hidden and not is_header and not named,
                    is_kernel=is_kernel,
                )
            )
        for name, macros in prepared.macros.items():
            for macro in macros:
                line = source.position(macro.offset)[0]
                words = frozenset(macro.body)
                definitions.append(_Definition(path, (name,), range(line, line + 1), words, not is_header, False))
        return definitions
