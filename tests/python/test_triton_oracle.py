"""Triton's own compiler says how wide each operation is, and that a fixed kernel still compiles. No GPU is needed."""

import ast
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from kscan import models
from kscan.options import Options
from kscan.project.reads import Reads
from kscan.project.tree import Project
from kscan.python.language import Python

triton = pytest.importorskip("triton")
torch = pytest.importorskip("torch")

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("*.py"))
OPERATORS = {"muli": ast.Mult, "addi": ast.Add, "subi": ast.Sub, "shli": ast.LShift}
OPERATORS |= {"divsi": ast.FloorDiv, "remsi": ast.Mod}
OPERATION = re.compile(r"arith\.(\w+) .* : (?:tensor<(?:\d+x)+)?i(\d+)>? loc\((#loc\d*)\)")
each_fixture = pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)


def typed_ir(kernel, args, keywords):
    """As the launch would compile it, before any pass has run."""
    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend
    from triton.runtime.jit import create_function_from_signature

    target = GPUTarget("cuda", 90, 32)
    backend = make_backend(target)
    keywords = {**keywords, "sanitize_overflow": False}
    bound, specialization, _ = create_function_from_signature(kernel.signature, kernel.params, backend)(
        *args, **keywords
    )
    options, signature, constants, attributes = kernel._pack_args(backend, keywords, bound, specialization, {})
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    source = ASTSource(kernel, signature, constants, attributes)
    return str(source.make_ir(target, options, backend.get_codegen_implementation(options), {}, context))


@pytest.fixture
def compile_launches(monkeypatch):
    """Run a fixture's examples, with each launch compiled instead."""

    def run(path):
        texts = []

        def launch(kernel, *args, grid, warmup, **keywords):
            texts.append(typed_ir(kernel, args, keywords))

        def first_config(tuner, *args, **keywords):
            return tuner.fn.run(*args, **keywords, **tuner.configs[0].kwargs)

        monkeypatch.setattr(triton.runtime.JITFunction, "run", launch)
        monkeypatch.setattr(triton.runtime.Autotuner, "run", first_config)
        runpy.run_path(str(path), run_name="__main__")
        return texts

    return run


def widths_in(text, path):
    """Each operation in the file, as its line, operator and width."""
    locations = dict(re.findall(r"^(#loc\d*) = loc\((.*)\)$", text, re.MULTILINE))
    for name, bits, location in OPERATION.findall(text):
        while location in locations and (named := re.search(r"#loc\d*", locations[location])):
            location = named[0]
        if name in OPERATORS and (line := re.match(rf'"{re.escape(str(path))}":(\d+)', locations[location])):
            yield int(line[1]), OPERATORS[name].__name__, int(bits)


def our_widths(path):
    python = Python(Project(path.parent, Options(cache=False)), models.load())
    python.widths = {}
    python.survey(str(path), Reads())
    written = ((node.tree, bits) for node, found in python.widths.items() for bits in found)
    found = {
        (tree.lineno, type(tree.op), bits) for tree, bits in written if isinstance(tree, ast.BinOp | ast.AugAssign)
    }
    return {(line, operator.__name__, bits) for line, operator, bits in found if operator in OPERATORS.values()}


@each_fixture
def test_every_operation_has_the_width_that_triton_gives_it(fixture, compile_launches, tmp_path):
    theirs = {found for text in compile_launches(fixture) for found in widths_in(text, fixture)}
    copy = tmp_path / fixture.name
    copy.write_text(fixture.read_text().replace('if __name__ == "__main__":', "def example():"))
    compiled = [node for node in ast.parse(fixture.read_text()).body if isinstance(node, ast.FunctionDef)]
    lines = {
        line
        for node in compiled
        for line in range(node.lineno, node.end_lineno + 1)
        if any(node.lineno <= at <= node.end_lineno for at, _, _ in theirs)
    }
    assert theirs
    assert {found for found in our_widths(copy) if found[0] in lines} == theirs


@each_fixture
def test_a_fixed_fixture_compiles_and_only_its_launch_limits_are_left(fixture, compile_launches, scan, tmp_path):
    before = scan({"a.py": fixture.read_text()})
    subprocess.run([sys.executable, "-m", "kscan", "--fix", "--no-cache", "a.py"], capture_output=True, check=False)
    assert [finding.line for finding in scan({})] == [
        finding.line for finding in before if finding.rule == "grid-limit"
    ]
    assert len(compile_launches(tmp_path / "a.py")) == len(compile_launches(fixture))
