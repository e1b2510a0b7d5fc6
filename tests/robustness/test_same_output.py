"""The cache, the number of processes and the way a file is named change nothing but the time."""

import os
import signal

import pytest

from kscan.engine import store
from kscan.engine.analysis import Analyzer

FOLDERS = ("flow", "types", "guards", "index")
CALLER = "void fill(uint8_t* out, int rows, int cols);\nvoid entry(uint8_t* out, int n) { fill(out, n, n); }\n"
CHECKED_CALLER = CALLER.replace("{ fill", "{ if (n <= 1000) fill")


def test_any_number_of_processes_with_or_without_the_cache(project, monkeypatch):
    project.copy_fixtures(*FOLDERS)
    outputs = set()
    for seed, flags in enumerate([("--no-cache", "-j1"), ("--no-cache", "-j3"), ("-j2",), ("-j1",)]):
        monkeypatch.setenv("PYTHONHASHSEED", str(seed))
        outputs.add(project.run("--min-confidence", "low", *flags))
    assert len(outputs) == 1
    assert b"index-overflow" in outputs.pop()


def test_a_file_alone_or_through_its_folder(project):
    project.copy_fixtures(*FOLDERS)
    whole = project.scan()
    assert whole.findings
    for path in whole.paths:
        assert list(project.scan(path)) == [finding for finding in whole if finding.path == path]


def test_only_what_changed_is_analysed_again(project, analysed):
    project.write("a.cu", project.faulty)
    project.write("b.cu", "__global__ void other(float* data) { data[0] = 0; }")
    first = project.scan(cache=True)
    assert project.scan(cache=True) == first
    project.write("b.cu", "__global__ void other(float* data) { data[1] = 1; }")
    assert project.scan(cache=True) == first
    assert sorted(analysed) == ["a.cu", "b.cu", "b.cu"]


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("inner.h", "typedef int row_t;", "typedef long row_t;"),
        ("inner.h", "#define row_t int", "#define row_t long"),
        ("inner.h", "typedef int row_t;", None),
        ("caller.cpp", CALLER, CHECKED_CALLER),
        ("caller.cpp", None, CHECKED_CALLER),
        ("caller.cpp", "// to do", CHECKED_CALLER),
    ],
    ids=["typedef", "macro", "header-removed", "check-added", "file-added", "caller-added"],
)
def test_a_change_in_another_file_is_seen(project, name, before, after):
    project.write("a.cu", '#include "outer.h"\n' + project.faulty.replace("int row =", "row_t row ="))
    project.write("outer.h", '#include "inner.h"')
    project.write("inner.h", "typedef int row_t;")
    results = []
    for text in (before, after, before):
        project.write(name, text) if text else (project.root / name).unlink(missing_ok=True)
        results.append(project.scan(cache=True))
        assert results[-1] == project.scan()
    assert [len(result) for result in results] == [1, 0, 1]


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(project):
    file = project.write("a.cu", project.faulty)
    stamp = file.stat()
    assert len(project.scan(cache=True)) == 1
    project.write("a.cu", project.faulty.replace(" int row =", "long row ="))
    os.utime(file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert len(project.scan(cache=True)) == 0


def test_other_options_do_not_share_results(project):
    project.write("a.cu", project.faulty)
    assert [len(project.scan(cache=True, gpu_memory=size)) for size in (10**11, 10**9, 10**11)] == [1, 0, 1]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data.replace(b"blockIdx", b"bl0ckIdx")],
    ids=["emptied", "cut", "altered"],
)
def test_a_corrupt_cache_is_rebuilt(project, analysed, damage):
    project.write("a.cu", project.faulty)
    first = project.scan(cache=True)
    for file in project.cache.iterdir():
        file.write_bytes(damage(file.read_bytes()))
    assert project.scan(cache=True) == project.scan(cache=True) == first
    assert analysed == ["a.cu", "a.cu"]


@pytest.mark.parametrize(
    "block", [lambda path: path.mkdir(0o500), lambda path: path.touch()], ids=["read-only", "file"]
)
def test_a_cache_that_cannot_be_written(project, block):
    project.write("a.cu", project.faulty)
    block(project.cache)
    assert project.run() == project.run("--no-cache")


def test_the_cache_is_bounded(project, monkeypatch):
    project.write("a.cu", project.faulty)
    project.scan(cache=True)
    [size] = [file.stat().st_size for file in project.cache.iterdir()]
    monkeypatch.setattr(store, "MOST_BYTES", size * 5 // 2)
    for number in range(5):
        project.scan(cache=True, defines={"VARIANT": str(number)})
    assert len(list(project.cache.iterdir())) == 2


def test_parallel_processes_share_one_cache(project):
    project.copy_fixtures("guards", "types")
    expected = project.run("--no-cache")
    processes = [project.start() for _ in range(4)]
    assert {*map(project.output_of, processes), project.run()} == {expected}


def test_a_crashed_worker_loses_only_its_file(project, monkeypatch):
    names = [f"{number:02}.cu" for number in range(20)]
    for number, name in enumerate(names):
        project.write(name, project.faulty.replace("fill", f"fill{number}"))
    parent, report = os.getpid(), Analyzer.report

    def crashing(self, path, *rest):
        if path.endswith(("05.cu", "17.cu")):
            assert os.getpid() != parent
            os.kill(os.getpid(), signal.SIGKILL)
        return report(self, path, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Analyzer, "report", crashing)
        result = project.scan(jobs=2, cache=True)
    assert [problem.path for problem in result.summary.skipped] == ["05.cu", "17.cu"]
    assert [finding.path for finding in result] == [name for name in names if name not in ("05.cu", "17.cu")]
    assert len(project.scan(cache=True)) == len(names), "the crash was cached"
