import json
import os
import signal
import subprocess
import sys
import time

import pytest

from kscan_rules import RULES


def test_exit_status_tells_clean_from_faulty(project):
    project.write("good.cu", project.sound("good"))
    project.write("bad.cu", project.faulty("bad"))
    assert project.kscan("good.cu").exit_code == 0
    assert project.kscan("bad.cu").exit_code == 1
    assert project.found() == [("bad.cu", 6)]


def test_json_keeps_the_contract(project):
    project.write("csrc/fill.cu", project.faulty())
    report = project.report("csrc")
    (finding,) = report["findings"]
    expected = {"rule": "index-overflow", "confidence": "high", "path": "csrc/fill.cu", "function": "fill_kernel"}
    assert finding.items() >= (expected | {"line": 6, "column": 9, "end_line": 6}).items()
    assert 12 in [place["line"] for place in finding["related"]]
    assert finding["witness"]["bytes"] >= 4 * 2**31
    assert report["version"] == 1
    assert report["summary"].items() >= {"files": 1, "kernels": 1, "kernels_not_analyzed": 0}.items()


@pytest.mark.parametrize("flags", [(), ("--staged",)])
def test_a_missing_path_is_an_error(project, flags):
    assert "absent.cu" in project.refusal("absent.cu", *flags)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--select", "index-overflw"), "did you mean `index-overflow`"),
        (("--ignore", "grid_limit"), "did you mean `grid-limit`"),
        (("--gpu-memory", "80"), "with a unit"),
        (("-D", "=3"), "NAME=VALUE"),
        (("--fix", ""), "empty"),
        (("@absent.txt",), "absent.txt"),
        (("--write-baseline", "b.json", "--staged"), "--staged"),
        (("explain", "amax"), "amax-precision"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(project, arguments, cause):
    assert cause in project.refusal(*arguments)


def test_select_and_ignore(project):
    project.write("fill.cu", project.faulty())
    assert project.found("--select", "grid-limit,index-overflow") == [("fill.cu", 6)]
    assert project.found("--select", "grid-limit") == []
    assert project.found("--ignore", "index-overflow") == []
    assert project.found("--select", "index-overflow", "--ignore", "index-overflow") == []


def test_the_summary_counts_what_is_hidden(project):
    project.write("fill.cu", project.faulty())
    report = project.report("--gpu-memory", "2GiB")
    assert (report["findings"], report["summary"]["hidden"] > 0) == ([], True)
    assert ("fill.cu", 6) in project.found("--gpu-memory", "2GiB", "--min-confidence", "low")


def test_windows_is_a_flag_and_a_config_key(project):
    kernel = "__global__ void k(float* out, int cols) { out[(long)blockIdx.x * cols] = 1; }\n"
    project.write("long.cu", kernel + "void run(float* out, int rows, int cols) { k<<<rows, 1>>>(out, cols); }\n")
    assert project.found() == []
    assert project.found("--windows") == [("long.cu", 1)]
    project.write("kscan.toml", "windows = true\n")
    assert project.found() == [("long.cu", 1)]


def test_paths_from_a_file(project):
    project.write("a b.cu", project.faulty("a"))
    project.write("c.cu", project.faulty("c"))
    project.write("list", b"\xef\xbb\xbfa b.cu\r\n\r\n")
    project.write("empty", "")
    assert project.found("--", "@list") == [("a b.cu", 6)]
    assert project.found("--", "@empty") == []


def test_colour_is_for_terminals(project):
    project.write("fill.cu", project.faulty())
    assert "\x1b" not in project.kscan().stdout
    assert "\x1b[33m" in project.kscan("--color", "always").stdout


@pytest.mark.parametrize("format", ["text", "concise", "json", "markdown", "sarif", "github", "gitlab", "lintrunner"])
def test_a_skipped_file_is_named_in_every_format(project, format):
    project.write("good.cu", project.sound())
    project.write("blob.cu", bytes(range(256)) * 8)
    result = project.kscan("--format", format)
    assert (result.exit_code, "blob.cu" in result.stdout) == (0, True)
    strict = project.kscan("--format", format, "--fail-on-skipped")
    assert (strict.exit_code, strict.stdout) == (2, result.stdout)


@pytest.mark.parametrize("flags", [(), ("--staged",), ("--fix",), ("--write-baseline", "known.json")])
def test_a_loop_of_links_stops_nothing(project, flags):
    (project.root / "loop.cu").symlink_to("loop.cu")
    assert project.kscan("loop.cu", *flags).exit_code == 0


def test_explain_lists_the_rules_and_prints_a_page(project):
    listing = project.kscan("explain").stdout
    for rule in RULES:
        assert rule.name in listing
        assert rule.manual.strip() in project.kscan("explain", rule.name).stdout


def imported_by(project, *arguments):
    trace = project.run(sys.executable, "-X", "importtime", "-m", "kscan", *arguments).stderr
    return {line.rsplit("|", 1)[-1].strip() for line in trace.splitlines()}


def test_help_does_not_load_the_analyzer(project):
    modules = imported_by(project, "--help")
    assert "click" in modules
    assert modules.isdisjoint({"msgspec", "rich", "tree_sitter", "kscan.api", "kscan_rules"})


def test_a_scan_loads_neither_torch_nor_clang(project):
    project.write("fill.cu", project.faulty())
    modules = imported_by(project, "--no-cache", "-j", "1")
    assert "tree_sitter" in modules
    assert modules.isdisjoint({"torch", "clang", "kscan_validate", "rich"})


def test_python_files_in_the_scanned_tree_are_not_imported(project):
    project.write("fill.cu", project.faulty())
    project.write("click.py", "raise SystemExit(7)")
    done = project.run(sys.executable, "-m", "kscan", "--format", "json")
    assert len(json.loads(done.stdout)["findings"]) == 1


def test_a_closed_pipe_ends_quietly(project):
    project.write("fill.cu", project.faulty())
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "kscan"], stdout=writer, stderr=subprocess.PIPE, timeout=120)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="watches the workers through /proc")
def test_ctrl_c_ends_the_scan_and_its_workers(project):
    for number in range(200):
        project.write(f"{number}.cu", "".join(project.faulty(f"fill_{number}_{copy}") for copy in range(20)))
    command = [sys.executable, "-m", "kscan", "--no-cache", "-j", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as scan:
        with open(f"/proc/{scan.pid}/task/{scan.pid}/children") as children:
            while len(children.read().split()) < 2 and scan.poll() is None:
                time.sleep(0.02)
                children.seek(0)
        time.sleep(0.1)
        os.killpg(scan.pid, signal.SIGINT)  # as a terminal does
        output, errors = scan.communicate(timeout=30)  # returns only when the workers have closed the pipes too
    assert (scan.returncode, output, errors) == (130, b"", b"kscan: interrupted\n")
