"""`hip-minmax`: the real expression, hipified, built by hipcc and run on the host."""

from __future__ import annotations

import json
import os
import re
import runpy
import shutil
from collections.abc import Sequence
from pathlib import Path

from kscan.findings import Finding
from kscan.trace import Trace
from kscan.verdict import Verdict
from kscan_validate.source.plan import Plan, Unbuildable
from kscan_validate.source.script import header, template
from kscan_validate.source.toolchain import CompileError, Toolchain, write_files
from kscan_validate.source.unit.tokens import Token, closing, closing_angle, spell, split
from kscan_validate.source.unit.tree import File, Tree

_FLOATING = re.compile(r"float|double")
_STANDARD_TYPE = re.compile(
    r"(unsigned |signed )?(long |short )*(int|long|short|unsigned)|u?int\d+_t|(s?size|ptrdiff)_t|float|double"
)
_TYPE_WORDS = frozenset(("static_cast", "std", "unsigned", "long"))


def calls_in(tokens: Sequence[Token]) -> list[tuple[int, int, int]]:
    """The first token, the `(` and the `)` of each call of a free `min` or `max`."""
    calls = []
    for index, token in enumerate(tokens[:-1]):
        if token.text not in ("min", "max") or tokens[index - 1].text in (".", "->"):
            continue
        first = index - (tokens[index - 1].text == "::")
        first -= first < index and tokens[first - 1].text == "std"
        opener = (closing_angle(tokens, index + 1) or index) + 1 if tokens[index + 1].text == "<" else index + 1
        if tokens[opener].text == ")" and tokens[first - 1].text == "(":
            first, opener = first - 1, opener + 1
        if opener < len(tokens) and tokens[opener].text == "(" and tokens[opener + 1].text != ")":
            calls.append((first, opener, closing(tokens, opener)))
    return calls


def ordinal_of(tree: Tree, finding: Finding) -> int:
    """Which of its function's calls the finding is. That holds through a fix, where line numbers may not."""
    file, tokens = _function(tree, finding)
    start = file.source.offset(finding.line, finding.column)
    end = file.source.offset(finding.end_line, finding.end_column)
    calls = calls_in(tokens)
    found = next((n for n, (_, opener, _) in enumerate(calls) if start <= tokens[opener].start <= end), None)
    if found is None:
        raise Unbuildable("the call is inside a macro, where kscan cannot take it out to build it")
    return found


def _function(tree: Tree, finding: Finding) -> tuple[File, Sequence[Token]]:
    file = tree.file(Path(os.path.realpath(finding.path)))
    function = tree.function(file.path, finding.function.rpartition("::")[2], finding.line)
    return file, function.tokens if function else [token for token in file.tokens if token.kind != "directive"]


def build(tree: Tree, finding: Finding, trace: Trace | None, ordinal: int, toolchain: Toolchain, script: Path) -> str:
    """Write the library and the script, and return the expression as it was built."""
    file, tokens = _function(tree, finding)
    calls = calls_in(tokens)
    if ordinal >= len(calls):
        raise Unbuildable(f"`{finding.function}` no longer has the call")
    first, opener, closer = calls[ordinal]
    callee = spell(tokens[first:opener])
    operands = split(tokens[opener + 1 : closer])
    if len(operands) != 2:
        raise Unbuildable("the call does not have two operands")
    # PyTorch's hipify rewrites this exact text, and only in these files.
    is_rewritten = file.path.suffix in (".cu", ".cuh") and "PowKernel" not in str(file.path)
    if is_rewritten and file.source.text[tokens[first].start : tokens[opener].end] in ("std::min(", "std::max("):
        callee = callee.removeprefix("std")

    declarations, texts, cases = [], [], {"control": [0.0, 0.0], "witness": [0.0, 0.0]}
    for position, operand in enumerate(operands):
        if all(t.kind != "name" or t.text in _TYPE_WORDS or _STANDARD_TYPE.fullmatch(t.text) for t in operand):
            texts.append(spell(operand))
            continue
        c_type, cases["control"][position], cases["witness"][position] = _operand(finding, trace, position)
        # What stands here may need the whole program, so a variable of its type takes its value.
        name = operand[0].text if len(operand) == 1 else ("first", "second")[position]
        declarations.append(f"  const {c_type} {name} = operands[{position}];  // {spell(operand)}")
        texts.append(name)
    if explicit := re.search(r"<(.*)>", callee):
        callee = callee if _STANDARD_TYPE.fullmatch(explicit[1]) else callee.replace(explicit[1], "int64_t")
    expression = f"{callee}({', '.join(texts)})"
    which = "max" if "max" in callee else "min"
    source = "\n".join([
        "#include <hip/hip_runtime.h>\n\n#include <algorithm>\n#include <cstddef>\n#include <cstdint>\n",
        'extern "C" __attribute__((visibility("default"))) void evaluate(const double* operands, double* results) {',
        *declarations,
        f"  results[0] = {expression};",
        f"  results[1] = std::{which}<long double>({', '.join(texts)});",
        f"  results[2] = {texts[0]}, results[3] = {texts[1]};",
        "}\n",
    ])  # fmt: skip
    try:
        library = toolchain.host_library(source, [])
    except CompileError as error:
        raise Unbuildable(f"the expression does not compile: {error}") from error
    (script.parent / "expression.so").unlink(missing_ok=True)
    shutil.copyfile(library, script.parent / "expression.so")
    about = header(
        finding, "It runs the expression in expression.hip, as hipcc built it for the host. It needs no GPU."
    )
    text = f"{about}\nimport ctypes\nfrom pathlib import Path\n\nCASES = {json.dumps(cases)}\n"
    write_files(script.parent, {"expression.hip": source, script.name: text + "\n\n" + template("minmax")})
    return expression


def _operand(finding: Finding, trace: Trace | None, position: int) -> tuple[str, float, float]:
    """An operand's type, and its value in the control and in the witness."""
    runs = (trace.control, trace.witness) if trace else ()
    known = [run.operands[position] for run in runs if position < len(run.operands)]
    # A trace has no values for floating-point operands, since any fraction will do.
    floating = re.search(r"`(float|double)` operands", finding.message)
    c_type = (
        (known[-1].type or known[-1].element if known else floating[1] if floating else "")
        .replace("const ", "")
        .replace("std::", "")
    )
    if not _STANDARD_TYPE.fullmatch(c_type):
        raise Unbuildable(f"the type of operand {position + 1} is not known")
    values = [operand.value for operand in known] if len(known) == 2 else [None, None]
    if _FLOATING.search(c_type):
        return c_type, 3.0, 2.75
    if values[1] is None:
        raise Unbuildable(f"the witness gives operand {position + 1} no value")
    return c_type, min(values[1], 1000) if values[0] is None else values[0], values[1]


def judge(plan: Plan, script: Path) -> Verdict:
    evaluate = runpy.run_path(str(script.absolute()))["evaluate"]
    control, witness = evaluate("control"), evaluate("witness")
    evidence = {"expression": plan.expression, "operands": f"{witness[2]:.17g} and {witness[3]:.17g}"}
    if witness[0] == witness[1]:
        return Verdict(
            outcome="not-reproduced", summary=f"it gives {witness[0]:.17g}, which is right", evidence=evidence
        )
    # With a fraction in the source, no input is right, so whole numbers cannot serve as a control.
    has_fraction = any(value != int(value) for value in control[2:])
    if control[0] != control[1] and not has_fraction:
        return Verdict(outcome="inconclusive", summary="the control is wrong as well", evidence=evidence)
    evidence["control"] = "passes" if control[0] == control[1] else "none, as a constant operand is cut short"
    summary = f"built by hipcc for the host, it gives {witness[0]:.17g} and should give {witness[1]:.17g}"
    return Verdict(outcome="confirmed-in-kernel", summary=summary, evidence=evidence)
