"""A scan that runs out of memory, or is stopped, does not pass and leaves nothing behind."""

import os
import signal

import pytest
from click.testing import CliRunner

from kscan.cli import main
from kscan.engine.analysis import Analyzer


def exhaust_memory():
    bytearray(2**60)


def be_killed_for_it():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    ("fail", "jobs"), [(exhaust_memory, "-j1"), (exhaust_memory, "-j2"), (be_killed_for_it, "-j2")]
)
def test_running_out_of_memory_is_a_failure(project, monkeypatch, fail, jobs):
    for number in range(8):
        project.write(f"{number}.cu", "__global__ void idle() {}")
    report = Analyzer.report
    monkeypatch.setattr(
        Analyzer, "report", lambda self, path, *rest: fail() if path.endswith("5.cu") else report(self, path, *rest)
    )
    result = CliRunner().invoke(main, [jobs])
    assert (result.exit_code, "out of memory" in result.stderr, "7 kernels" in result.stdout) == (2, True, True)


@pytest.mark.parametrize("flags", [[], ["--no-cache", "--write-baseline", "known.json"]], ids=["cache", "baseline"])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_write_leaves_no_draft(project, monkeypatch, stop, flags):
    project.write("a.cu", project.faulty)
    monkeypatch.setattr(os, "replace", lambda *_: signal.raise_signal(stop))
    assert CliRunner().invoke(main, flags).exit_code == 130
    assert [path.name for path in (*project.cache.glob("*"), *project.root.glob("*")) if path.is_file()] == ["a.cu"]


def test_the_draft_of_a_killed_run_is_cleared_by_a_later_one(project):
    project.write("a.cu", project.faulty)
    os.utime(project.write("../cache/abandoned.part", ""), (1, 1))
    project.write("../cache/being-written.part", "")
    project.scan(cache=True)
    assert [path.name for path in project.cache.glob("*.part")] == ["being-written.part"]
