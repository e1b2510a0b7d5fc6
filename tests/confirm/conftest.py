"""Repros built by the real compiler, and run without a GPU.

The sources here do their work on the host. A stand-in for the few runtime calls that a repro
makes is linked in, and the scripts allocate on the CPU, so all but the device code runs for real.
"""

import shutil
import subprocess
from pathlib import Path

import pytest

from kscan.findings import Finding, ScanResult, Summary, Witness
from kscan.options import Options
from kscan.trace import Argument, Call, Run, Trace
from kscan_validate.machine import Gpu
from kscan_validate.planning import write_bundle
from kscan_validate.route import Session, Workspace
from kscan_validate.runner import run_bundle
from kscan_validate.settings import load_settings
from kscan_validate.source import ROUTE, script

HOST_RUNTIME = """
#include <stdlib.h>
int cudaDeviceSynchronize(void) { return 0; }
int cudaGetLastError(void) { return 0; }
int cudaMemcpyToSymbol(void) { return 0; }
int cudaHostAlloc(void** address, size_t bytes, unsigned flags) { return !(*address = malloc(bytes)); }
"""


@pytest.fixture(scope="session")
def build_cache(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    return tmp_path_factory.mktemp("builds")


@pytest.fixture(scope="session")
def host_runtime(build_cache):
    command = ["gcc", "-x", "c", "-", "-c", "-fPIC", "-fvisibility=hidden", "-o", build_cache / "host.o"]
    subprocess.run(command, input=HOST_RUNTIME, text=True, check=True)
    return str(build_cache / "host.o")


class Project:
    """A folder of sources, with findings and traces written by the test."""

    def __init__(self, folder, cache, link):
        self.root = folder / "project"
        self.bundle = folder / "bundle"
        self.cache = cache
        self.options = Options()
        self.config = {"link": link}
        (self.root / ".git").mkdir(parents=True)

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def _position(self, name, text):
        source = (self.root / name).read_bytes().decode("utf-8-sig", "surrogateescape")
        offset = source.index(text)
        return source.count("\n", 0, offset) + 1, offset - source.rfind("\n", 0, offset)

    def finding(self, name, text, rule="index-overflow", type="int", **fields):
        line, column = self._position(name, text)
        fields = {"function": "f", "message": "it can overflow", "witness": Witness(values={}, bytes=0)} | fields
        span = {"line": line, "column": column, "end_line": line, "end_column": column + len(text)}
        return Finding(
            id=f"{line}x{column}", rule=rule, confidence="high", path=str(self.root / name), type=type, **span, **fields
        )

    def call(self, name, function, kind="host", template=None, **values):
        """A number is an integer, a list holds a buffer's length, and a dict is a struct."""
        line, _ = self._position(name, f"{function}(")
        arguments = tuple(_argument(key, value) for key, value in values.items())
        return Call(
            function=function,
            scope=(),
            kind=kind,
            path=str(self.root / name),
            line=line,
            end_line=line,
            template_arguments=template or {},
            arguments=arguments,
        )

    @property
    def workspace(self):
        return Workspace(self.bundle, self.options, load_settings(self.config), self.cache)

    def prepare(self, finding, witness, control, neighbours=()):
        runs = [run if isinstance(run, Run) else Run(calls=(run,)) for run in (witness, control)]
        workspace = Workspace(self.bundle, self.options, load_settings(self.config), self.cache, tuple(neighbours))
        result = ScanResult(findings=(finding,), summary=Summary())
        manifest = write_bundle(result, {finding.id: Trace(witness=runs[0], control=runs[1])}, workspace, [ROUTE])
        return manifest.repros[0]

    def verdict(self):
        session = Session(self.bundle, 120, self.cache, print)
        (verdict,) = run_bundle(session, routes=[ROUTE], find_gpus=lambda: [Gpu("", "", {}, 1 << 28)]).values()
        return verdict

    def built_text(self, repro, name):
        return next(Path(self.bundle, repro.name).glob(f"*/{name}")).read_text(errors="replace")


def _argument(name, value):
    if isinstance(value, Argument):
        return value
    if isinstance(value, dict):
        members = tuple(_argument(key, member) for key, member in value.items())
        return Argument(name=name, type="", kind="struct", members=members)
    if isinstance(value, list):
        return Argument(name=name, type="", kind="pointer", length=value[0])
    return Argument(name=name, type="int", kind="integer", value=value)


@pytest.fixture
def project(tmp_path, build_cache):
    return Project(tmp_path, build_cache, [])


@pytest.fixture
def host_project(tmp_path, build_cache, host_runtime, monkeypatch):
    torch = pytest.importorskip("torch")
    template = script.template
    monkeypatch.setattr(script, "template", lambda *a: template(*a).replace('DEVICE = "cuda"', 'DEVICE = "cpu"'))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (2 << 30, 2 << 30))
    torch.set_num_threads(1)  # a forked child has none of its parent's threads
    return Project(tmp_path, build_cache, [host_runtime])
