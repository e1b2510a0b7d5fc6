"""clang-tidy's four integer checks, given the best chance that a tree with no build allows.

It gets CUDA's and torch's headers, every include folder that the tree's own `#include` lines imply, and an
empty stand-in for each header that is nowhere, since a missing one stops clang. A header is checked through
a source file that includes it, so that its templates are instantiated.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from click import ClickException

from kscan.source import decode

from .corpus import sources, work_folder
from .scanner import Alarm

CHECKS = (
    "bugprone-implicit-widening-of-multiplication-result",
    "bugprone-misplaced-widening-cast",
    "bugprone-narrowing-conversions",
    "bugprone-too-small-loop-variable",
)
# Untuned, `int i = threadIdx.x` and every conversion to float are warnings.
TUNING = {
    "bugprone-implicit-widening-of-multiplication-result.IgnoreConstantIntExpr": True,
    "bugprone-misplaced-widening-cast.CheckImplicitCasts": True,
    "bugprone-narrowing-conversions.WarnOnEquivalentBitWidth": False,
    "bugprone-narrowing-conversions.WarnOnFloatingPointNarrowingConversion": False,
    "bugprone-narrowing-conversions.WarnOnIntegerToFloatingPointNarrowingConversion": False,
    "bugprone-narrowing-conversions.WarnWithinTemplateInstantiation": True,
    "bugprone-too-small-loop-variable.MagnitudeBitsUpperLimit": 32,
}
CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
UNIT_SUFFIXES = (".cu", ".hip", ".cpp", ".cc")
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"](\w[\w./+-]*)[>"]', re.MULTILINE)
WARNING = re.compile(r"^(.+?):(\d+):(\d+): warning: (.*) \[(bugprone-[\w-]+)", re.MULTILINE)


class IncludeGraph:
    """Who includes what in a tree, going by the ends of paths."""

    def __init__(self, tree: Path) -> None:
        self.includers: dict[str, list[Path]] = defaultdict(list)
        self.spellings: dict[Path, list[str]] = defaultdict(list)
        files = sources(tree)
        for file in files:
            for name in INCLUDE.findall(decode(file.read_bytes())):
                if ".." not in name:
                    self.includers[name].append(file)
        folders = set()
        for file in files:
            for folder in file.parents[: len(file.parts) - len(tree.parts)]:
                if (name := file.relative_to(folder).as_posix()) in self.includers:
                    self.spellings[file].append(name)
                    folders.add(folder)
        self.folders = sorted(folders)

    def unit_for(self, file: Path) -> Path:
        """The nearest source file that includes `file`, or the file itself."""
        reached = [file]
        for header in reached:
            if header.suffix in UNIT_SUFFIXES:
                return header
            users = {user for name in self.spellings[header] for user in self.includers[name]}
            reached += sorted(users.difference(reached), key=lambda user: (user.suffix != ".cu", user))
        return file


include_graph = cache(IncludeGraph)


@dataclass(frozen=True)
class ClangTidy:
    program: str
    include_dirs: tuple[Path, ...] = ()

    def __call__(self, tree: Path, paths: Sequence[str]) -> list[Alarm]:
        return [alarm for path in paths for alarm in self._alarms(tree, path)]

    def _alarms(self, tree: Path, path: str) -> list[Alarm]:
        # A whole suite takes most of an hour, so each file's output is kept.
        key = repr((self._version(), TUNING, self.include_dirs, tree.name, path))
        log = work_folder() / "clang-tidy" / f"{Path(path).name}.{hashlib.sha256(key.encode()).hexdigest()[:16]}.log"
        if not log.exists():
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_text(self.run(tree, path))
        return [
            Alarm(path=path, line=int(line), column=int(column), message=message, rule=check)
            for file, line, column, message, check in WARNING.findall(log.read_text())
            if Path(file).resolve() == tree / path
        ]

    def _version(self) -> str:
        if not shutil.which(self.program):
            raise ClickException(f"{self.program} was not found; `pip install clang-tidy` gives a recent one")
        return subprocess.check_output([self.program, "--version"], text=True)

    def run(self, tree: Path, path: str) -> str:
        """What clang-tidy prints for one file."""
        file, graph = tree / path, include_graph(tree)
        unit = graph.unit_for(file)
        config = {"Checks": ",".join(["-*", *CHECKS]), "CheckOptions": TUNING, "HeaderFilterRegex": file.name}
        with tempfile.TemporaryDirectory() as scratch:
            first, last = Path(scratch, "first"), Path(scratch, "last")
            for name in graph.spellings[file]:  # torch ships its own version of some of aten's headers
                (first / name).parent.mkdir(parents=True, exist_ok=True)
                (first / name).symlink_to(file)
            for name in sorted(graph.includers, reverse=True):
                (last / name).parent.mkdir(parents=True, exist_ok=True)
                (last / name).touch()
            flags = [*self._language(unit), "-std=c++20", "-w", "-ferror-limit=0", f"-I{first}"]
            flags += ["-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE", *(f"-isystem{folder}" for folder in self._libraries())]
            flags += [f"-idirafter{folder}" for folder in (*graph.folders, last)]
            command = [self.program, "--quiet", "--system-headers", f"--config={json.dumps(config)}", str(unit)]
            output = subprocess.run([*command, "--", *flags], capture_output=True).stdout.decode(errors="replace")
            for name in graph.spellings[file]:
                output = output.replace(str(first / name), str(file))
            return output

    def _language(self, unit: Path) -> list[str]:
        if unit.suffix == ".hip":
            return ["-xhip", "--cuda-host-only", "-nogpulib", "-D__HIP_PLATFORM_AMD__"]
        return ["-xcuda", "--cuda-host-only", "-nocudalib", f"--cuda-path={CUDA}"]

    def _libraries(self) -> list[Path]:
        torch = find_spec("torch")
        if torch is None or torch.origin is None:
            raise ClickException("clang-tidy needs torch's headers; install torch, for the CPU will do")
        headers = Path(torch.origin).parent / "include"
        python = Path(sysconfig.get_path("include"))
        return [headers, headers / "torch/csrc/api/include", python, CUDA / "include/cccl", *self.include_dirs]
