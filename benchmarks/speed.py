"""Time and memory on aten, every figure from one run so that the ratios mean something."""

from __future__ import annotations

import operator
import os
import random
import resource
import shlex
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
from click import ClickException

from .corpus import GPU_SUFFIXES, git, sources
from .tidy import ClangTidy

EDITED_FILE = "aten/src/ATen/native/cuda/layer_norm_kernel.cu"
TIDY_SAMPLE = 20
GROWTH = 10
COLD = ("aten", "--no-cache")


class Cost(NamedTuple):
    wall: float
    own_cpu: float
    children_cpu: float


class Row(NamedTuple):
    measure: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self) -> str:
        target = ""
        if self.at_most is not None:
            target = f"at most {self.at_most:g}: {'met' if self.value <= self.at_most else 'MISSED'}"
        if self.at_least is not None:
            target = f"at least {self.at_least:g}: {'met' if self.value >= self.at_least else 'MISSED'}"
        return f"{self.measure:58}{self.value:9.2f} {self.unit:6}{target}".rstrip()


def cost_of(action: Callable[[], object]) -> Cost:
    def now() -> Cost:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return Cost(time.perf_counter(), time.process_time(), children.ru_utime + children.ru_stime)

    start = now()
    action()
    return Cost(*map(operator.sub, now(), start))


@dataclass
class Bench:
    """A private copy of the tree and a private cache, both under `scratch`."""

    kscan: str
    scratch: Path
    repeats: int

    @property
    def tree(self) -> Path:
        return self.scratch / "tree"

    def run(self, *arguments: str, watch: bool = False) -> float:
        """With `watch`, which takes CPU time itself, the peak of all processes' resident memory in GB."""
        command = [*shlex.split(self.kscan), *arguments]
        environment = {**os.environ, "KSCAN_CACHE_DIR": str(self.scratch / "cache")}
        peak = 0
        with psutil.Popen(command, cwd=self.tree, env=environment, stdout=subprocess.DEVNULL) as process:
            while watch and process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
                time.sleep(0.1)
        if process.returncode not in (0, 1):
            raise ClickException(f"{shlex.join(command)} exited with {process.returncode}")
        return peak / 1e9

    def median(self, action: Callable[[], object], prepare: Callable[[], object] = lambda: None) -> Cost:
        costs = []
        for _ in range(self.repeats):
            prepare()
            costs.append(cost_of(action))
        return Cost(*map(statistics.median, zip(*costs, strict=True)))

    def scan(self, *arguments: str, prepare: Callable[[], object] = lambda: None) -> Cost:
        return self.median(partial(self.run, *arguments), prepare)

    def edit(self) -> None:
        with (self.tree / EDITED_FILE).open("a") as file:
            file.write(f"static const long edited_at_{time.time_ns()} = 0;\n")

    def empty_cache(self) -> None:
        shutil.rmtree(self.scratch / "cache", ignore_errors=True)

    def grow(self) -> None:
        """Put copies of aten inside it. No two files are alike, so nothing can be shared by content."""
        files = sources(self.tree / "aten")
        for copy in range(1, GROWTH):
            for file in files:
                twin = self.tree / f"aten/copy{copy}" / file.relative_to(self.tree / "aten")
                twin.parent.mkdir(parents=True, exist_ok=True)
                twin.write_bytes(file.read_bytes() + f"\n// copy {copy}\n".encode())


def bare_parse(files: list[Path]) -> None:
    import tree_sitter_cuda
    from tree_sitter import Language, Parser

    parser = Parser(Language(tree_sitter_cuda.language()))
    for file in files:
        parser.parse(file.read_bytes())


def measure(bench: Bench, pytorch: Path, tidy: ClangTidy | None, large: bool) -> Iterator[Row]:
    shutil.copytree(pytorch, bench.tree)
    git(bench.tree, "add", "--all")
    files = sources(pytorch / "aten", GPU_SUFFIXES)
    bench.run("--help")  # compiles the bytecode
    yield Row("kscan --help", bench.scan("--help").wall, "s", at_most=0.15)

    parse = bench.median(partial(bare_parse, files))
    yield Row(f"bare parse of {len(files)} files, CPU", parse.own_cpu, "s")
    one = bench.scan(*COLD, "-j1")
    yield Row("cold scan on one core, CPU", one.children_cpu, "s")
    yield Row("  against the bare parse", one.children_cpu / parse.own_cpu, "times", at_most=15)
    two = bench.scan(*COLD, "-j2")
    yield Row("cold scan on two cores", two.wall, "s")
    yield Row("  faster than on one", one.wall / two.wall, "times", at_least=1.6)
    yield Row("peak memory of all processes", bench.run(*COLD, "-j2", watch=True), "GB", at_most=1)

    yield Row("one file, cold", bench.scan(EDITED_FILE, prepare=bench.empty_cache).wall, "s", at_most=3)
    yield Row("one file after an edit, warm", bench.scan(EDITED_FILE, prepare=bench.edit).wall, "s", at_most=0.7)
    bench.run("aten")
    yield Row("rescan of aten after an edit", bench.scan("aten", prepare=bench.edit).wall, "s", at_most=2)

    if tidy is not None:
        # Headers are left out of the estimate: clang-tidy checks them with the files that include them.
        units = [file.relative_to(pytorch).as_posix() for file in files if file.suffix != ".cuh"]
        drawn = random.Random(0).sample(units, TIDY_SAMPLE)
        each = statistics.mean(cost_of(partial(tidy.run, pytorch, unit)).children_cpu for unit in drawn)
        yield Row(f"clang-tidy on one file, CPU, mean of {TIDY_SAMPLE}", each, "s")
        yield Row(
            f"  cold scan, faster than it on {len(units)} files",
            each * len(units) / one.children_cpu,
            "times",
            at_least=200,
        )

    if large:
        bench.grow()
        start = time.perf_counter()
        peak = bench.run(*COLD, "-j2", watch=True)
        yield Row(
            f"a tree {GROWTH} times as large takes", (time.perf_counter() - start) / two.wall, "times", at_most=11
        )
        yield Row("  peak memory of all processes", peak, "GB", at_most=3)
