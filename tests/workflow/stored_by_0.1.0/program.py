"""Uses every public name and argument of kscan 0.1.0, and prints what later versions must print too."""

from pathlib import Path

import kscan

options = kscan.Options(
    root=Path.cwd(),
    target="cuda",
    gpu_memory=80 * 10**9,
    defines={"TILE": "128"},
    include_dirs=(Path("csrc").resolve(),),
    exclude=("csrc/",),
    models={"guards": {"insist": 0}},
    build_dir=None,
    clang=False,
    cache=False,
    jobs=1,
    overlay={},
)
steps = []
result = kscan.scan(
    ["."],
    min_confidence="high",
    select=["index-overflow"],
    ignore=["grid-limit"],
    options=options,
    progress=lambda done, total: steps.append((done, total)),
    suppressions=True,
)
print(isinstance(result, kscan.ScanResult), len(result), result.paths, steps[-1], isinstance(kscan.__version__, str))

summary: kscan.Summary = result.summary
print(summary.files, summary.kernels, summary.kernels_launched, summary.kernels_not_analyzed)
print(summary.skipped, summary.not_analyzed, summary.warnings)
for finding in result:
    print(finding.id, finding.rule, finding.confidence, finding.path, finding.function, finding.kernels, finding.entry)
    print(finding.line, finding.column, finding.end_line, finding.end_column, finding.function_line, finding.type)
    print(isinstance(finding.witness, kscan.Witness), finding.witness.reaches > finding.witness.limit)
    print({type(note) for note in finding.related} == {kscan.Related}, {type(e) for e in finding.fix} == {kscan.Edit})

place = {"path": "a.cu", "line": 1, "column": 2, "end_line": 1, "end_column": 3}
made = kscan.Finding(id="0", rule="index-overflow", confidence="low", message="", function="f", **place)
print(len(kscan.ScanResult(findings=(made,), summary=kscan.Summary())), kscan.Problem(path="a.cu", reason="none").line)
try:
    kscan.scan("absent.cu")
except kscan.KscanError as error:
    print("absent.cu" in str(error))
