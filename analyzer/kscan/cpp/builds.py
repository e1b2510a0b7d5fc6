"""Compile the files that a fix changes, before and after, and read each kernel's registers and spills."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from kscan.compilers import run_compiler
from kscan.cpp.clang.commands import command_for, read_database
from kscan.errors import KscanError
from kscan.findings import Problem
from kscan.options import Options
from kscan.project.root import UNIT_SUFFIXES
from kscan.project.tree import Project

_SECONDS = 1800
_SOURCES_FOR_A_HEADER = 3
_ERROR = re.compile(r"^(.+?)(?:\((\d+)\)|:(\d+)(?::\d+)?): (?:fatal |catastrophic )?error[^:\n]*: (.*)", re.MULTILINE)
_ANY_ERROR = re.compile(r"^.*\b(?:error|fatal)\b.*", re.MULTILINE)
_PTXAS = re.compile(r"entry function '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers", re.DOTALL)
_AMDGPU = re.compile(r"Function Name: (\w+).*? VGPRs: (\d+).*?VGPRs Spill: (\d+)", re.DOTALL)
_ARCHITECTURE = re.compile(r"\b(?:sm_|compute_)(\d+[af]?)\b|\b(gfx[0-9a-f]+)\b")
_NVCC_SWITCHES = {
    "-D__CUDACC_EXTENDED_LAMBDA__": "--extended-lambda",
    "-D__CUDACC_RELAXED_CONSTEXPR__": "--expt-relaxed-constexpr",
}
_LENGTH = re.compile(r"\d+")


@dataclass(frozen=True)
class Usage:
    registers: int
    spilled_bytes: int


@dataclass
class Build:
    error: Problem | None = None
    kernels: dict[str, Usage] = field(default_factory=dict)  # the most that any instance of each takes


class BuildCheck:
    """Edited files are compiled in a copy of the tree that is made of links, so nothing in the tree is written."""

    def __init__(self, root: Path, options: Options) -> None:
        self._root, self._options = root, options
        self._compilers = {name: shutil.which(name) for name in ("nvcc", "hipcc")}
        if not any(self._compilers.values()):
            raise KscanError("--check-build needs nvcc or hipcc on PATH")
        self._project = Project(root, options)
        self._builds: dict[tuple[object, ...], Build] = {}

    def errors(self, contents: Mapping[Path, bytes]) -> list[Problem]:
        """Of the sources that built before these edits."""
        return [after.error for _, _, after in self.compare(contents) if after and after.error]

    def unchecked(self, contents: Mapping[Path, bytes]) -> Iterator[Problem]:
        """The changed files that no compiler has read, each with the reason."""
        before = {source: build for source, build, _ in self.compare(contents)}
        for path in sorted(contents):
            errors = [before[source].error for source in self._sources(path)]
            if all(errors):
                reason = f"it did not build beforehand: {errors[0].reason}" if errors and errors[0] else ""
                yield Problem(path=os.path.relpath(path), reason=reason or "no CUDA, HIP or C++ source compiles it")

    def compare(self, contents: Mapping[Path, bytes]) -> list[tuple[Path, Build, Build | None]]:
        """Each source with its build before and, if that passed, after."""
        sources = sorted({source for path in contents for source in self._sources(path)})

        def both(source: Path) -> tuple[Path, Build, Build | None]:
            before = self._build(source, {})
            return source, before, None if before.error else self._build(source, contents)

        with ThreadPoolExecutor(self._options.jobs or os.cpu_count()) as pool:
            return list(pool.map(both, sources))

    def _sources(self, path: Path) -> list[Path]:
        """A header is compiled by the nearest sources that include it, those for the GPU first."""
        if str(path) not in self._project.files or path.suffix in (".cl", ".py"):
            return []
        if path.name.endswith(UNIT_SUFFIXES):
            return [path]
        includers = [Path(other) for other in self._project.includers(str(path)) if other.endswith(UNIT_SUFFIXES)]
        return sorted(includers, key=lambda other: other.suffix not in (".cu", ".hip"))[:_SOURCES_FOR_A_HEADER]

    def _build(self, source: Path, contents: Mapping[Path, bytes]) -> Build:
        included = self._project.closure(str(source))
        key = (source, *sorted(item for item in contents.items() if str(item[0]) in included))
        if key not in self._builds:
            with tempfile.TemporaryDirectory(prefix="kscan-") as folder:
                tree = Path(folder, "tree") if contents else self._root
                if contents:
                    self._link_tree(tree, contents)
                self._builds[key] = self._compile(source, tree, Path(folder))
        return self._builds[key]

    def _link_tree(self, tree: Path, contents: Mapping[Path, bytes]) -> None:
        """Folders that hold source are real, so that `../` stays in the copy."""
        inside = (Path(path) for path in self._project.files if Path(path).is_relative_to(self._root))
        folders = {folder for path in inside for folder in path.parents if folder.is_relative_to(self._root)}
        for folder in sorted(folders):
            copy = tree / folder.relative_to(self._root)
            copy.mkdir()
            for entry in folder.iterdir():
                if entry in contents:
                    (copy / entry.name).write_bytes(contents[entry])
                elif entry not in folders:
                    (copy / entry.name).symlink_to(entry)

    def _compile(self, source: Path, tree: Path, scratch: Path) -> Build:
        def fail(reason: str, path: str = str(source), line: int = 0) -> Build:
            path, reason = (text.replace(str(tree), str(self._root)) for text in (path, reason))
            return Build(Problem(path=os.path.relpath(path), line=line, reason=reason.strip()))

        try:
            words = self._command(source, scratch / "out.o")
            moved = [
                re.sub(re.escape(str(self._root)) + r"(?=/|$)", lambda _: str(tree), word, count=1)
                for word in words[1:]
            ]
            done = run_compiler([words[0], *moved], scratch, _SECONDS)
        except (KscanError, OSError, subprocess.TimeoutExpired) as error:
            return fail(str(error))
        if not done.returncode:
            return Build(kernels=usage(done.stdout))
        if placed := _ERROR.search(done.stdout):
            return fail(placed[4], placed[1], int(placed[2] or placed[3]))
        first = _ANY_ERROR.search(done.stdout)
        return fail(first[0] if first else f"the compiler exited with {done.returncode}")

    def _command(self, source: Path, output: Path) -> list[str]:
        _, language, flags = command_for(source, self._options)
        is_hip = language == "hip" or self._options.target == "rocm"
        name = "hipcc" if is_hip or (language != "cuda" and not self._compilers["nvcc"]) else "nvcc"
        if (compiler := self._compilers[name]) is None:
            raise KscanError(f"{name} is not on PATH")
        entry = read_database(self._options.build_dir).get(source) if self._options.build_dir else None
        targets = _ARCHITECTURE.findall(" ".join((entry.command, *entry.arguments))) if entry else []
        standard = [] if any(flag.startswith("-std=") for flag in flags) else ["-std=c++17"]
        common = [*standard, "-O2", "-c", str(source), "-o", str(output)]
        if name == "hipcc":
            target = next((amd for _, amd in targets if amd), "gfx90a")
            return [compiler, f"--offload-arch={target}", "-Rpass-analysis=kernel-resource-usage", *flags, *common]
        target = max((nvidia for nvidia, _ in targets if nvidia), key=lambda text: (len(text), text), default="90")
        switches = [] if entry else list(_NVCC_SWITCHES.values())
        switches += ["-x", "cu"] if entry and language == "cuda" else []  # whatever its suffix
        return [compiler, f"-arch=sm_{target}", "--resource-usage", *switches, *_for_nvcc(flags), *common]


def _for_nvcc(flags: Sequence[str]) -> Iterator[str]:
    """From clang's spelling. nvcc splits a value at its commas."""
    for flag in flags:
        if flag in _NVCC_SWITCHES:
            yield _NVCC_SWITCHES[flag]
        elif separate := re.fullmatch(r"(-isystem|-include|-iquote|-idirafter)(.+)", flag):
            yield from (separate[1] if separate[1] in ("-isystem", "-include") else "-I", separate[2])
        elif flag.startswith(("-D", "-U", "-I", "-std=")):
            yield flag.replace(",", "\\,")


def usage(output: str) -> dict[str, Usage]:
    found = [(name, int(registers), int(spills)) for name, spills, registers in _PTXAS.findall(output)]
    found += [(name, int(registers), 4 * int(spills)) for name, registers, spills in _AMDGPU.findall(output)]
    most: dict[str, Usage] = {}
    for symbol, registers, spills in found:
        earlier = most.get(name := _unqualified(symbol), Usage(0, 0))
        most[name] = Usage(max(registers, earlier.registers), max(spills, earlier.spilled_bytes))
    return most


def _unqualified(symbol: str) -> str:
    """The function's own name in a mangled one. The rest changes with its parameters."""
    start = re.match(r"_ZN?L?", symbol)
    name, position = symbol, start.end() if start else len(symbol)
    while length := _LENGTH.match(symbol, position):
        position = length.end() + int(length[0])
        name = symbol[length.end() : position]
        position += symbol.startswith("L", position)
        if not symbol.startswith("_ZN"):
            break
    return name
