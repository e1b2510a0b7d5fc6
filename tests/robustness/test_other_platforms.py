"""What macOS and Windows lack, or do otherwise, as far as Linux can imitate it."""

import ntpath
import subprocess
import sys
from types import SimpleNamespace

from kscan.project import root

WITHOUT_UNIX = """
import os, signal, sys
for name in ("fork", "sched_getaffinity", "geteuid", "chown", "killpg"):
    delattr(os, name)
for name in ("setitimer", "SIGVTALRM", "SIGKILL", "SIGPIPE", "SIGHUP", "alarm"):
    delattr(signal, name)
sys.modules.update(dict.fromkeys(("fcntl", "resource", "termios", "pwd", "grp")))
from kscan.cli import main
main()
"""


def test_a_scan_and_a_fix_need_no_fork_no_timer_and_no_utf8_console(project, monkeypatch):
    for number in range(8):
        project.write(f"größe{number}.cu", project.faulty.replace("fill", f"fill{number}").replace("here", "行"))
    expected = project.run("--no-cache")
    subprocess.run(["git", "add", "--all"], check=True)
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")

    def run(*arguments):
        return subprocess.run([sys.executable, "-c", WITHOUT_UNIX, "-j2", *arguments], capture_output=True)

    assert run("--format", "json").stdout == expected
    assert [run(*arguments).returncode for arguments in (["--staged"], ["--fix"], [])] == [1, 0, 0]


def test_an_include_with_backslashes(project):
    project.write("include/types.h", "typedef int row_t;")
    project.write("a.cu", '#include "include\\types.h"\n' + project.faulty.replace("int row =", "row_t row ="))
    assert [finding.line for finding in project.scan()] == [10]


def test_a_path_on_another_drive_stays_whole(monkeypatch):
    monkeypatch.setattr(root, "os", SimpleNamespace(path=ntpath, sep="\\"))
    assert root.relative(r"C:\work\src\a.cu", r"C:\work") == "src/a.cu"
    assert root.relative(r"D:\sdk\a.h", r"C:\work") == "D:/sdk/a.h"
