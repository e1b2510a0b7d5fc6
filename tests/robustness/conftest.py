import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import kscan
from kscan.engine.analysis import Analyzer
from kscan.options import Options

FIXTURES = Path(__file__).parents[2] / "fixtures"
MEMORY_CAP = 2 * 2**30
CPU_SECONDS_CAP = 20

FAULTY = """\
#include <cstdint>
#define COLUMNS(col, cols) \\
  for (int col = threadIdx.x; col < (cols); col += blockDim.x)

// One block for each row.
__global__ void fill_kernel(uint8_t* out, int cols) {
  int row = blockIdx.x;
  COLUMNS(col, cols) {
    /* here */ out[row * cols + col] = 1;
  }
}

void fill(uint8_t* out, int rows, int cols) {
  fill_kernel<<<rows, 256>>>(out, cols);
}
"""


class Project:
    """A checkout that is the working directory, with a cache of its own."""

    faulty = FAULTY

    def __init__(self, root, cache):
        self.root, self.cache = root, cache

    def write(self, name, content):
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def copy_fixtures(self, *folders):
        for folder in folders:
            shutil.copytree(FIXTURES / folder, self.root / folder)

    def scan(self, *paths, min_confidence="medium", **options):
        return kscan.scan(
            paths or ["."], min_confidence=min_confidence, options=Options(**{"cache": False, "jobs": 1, **options})
        )

    def start(self, *arguments):
        """The real command, under caps on memory and time. CPU time does not depend on how busy the machine is."""

        def restrict():
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
            resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP, CPU_SECONDS_CAP))

        command = [sys.executable, "-m", "kscan", "--format", "json", *arguments]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=restrict, start_new_session=True
        )

    def output_of(self, process):
        try:
            output, errors = process.communicate(timeout=180)
        finally:
            process.kill()
        assert process.returncode in (0, 1) and b"Traceback" not in errors, errors.decode()
        return output

    def run(self, *arguments):
        return self.output_of(self.start(*arguments))

    def report(self, *arguments):
        return json.loads(self.run(*arguments))


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = tmp_path / "project"
    subprocess.run(["git", "init", "-q", str(root)], check=True)
    monkeypatch.chdir(root)
    monkeypatch.setenv("KSCAN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("KSCAN_DEBUG", "1")  # a bug in kscan must fail the test, not pass as a skipped file
    return Project(root, tmp_path / "cache")


@pytest.fixture
def analysed(monkeypatch):
    """The names of the files that were analysed in this process, and so not taken from the cache."""
    names, report = [], Analyzer.report

    def recording(self, path, *rest):
        names.append(os.path.basename(path))
        return report(self, path, *rest)

    monkeypatch.setattr(Analyzer, "report", recording)
    return names
