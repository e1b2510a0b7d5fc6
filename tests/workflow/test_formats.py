"""The reporters, on findings written by hand."""

import json
import os
import re
from pathlib import Path
from urllib.parse import unquote

import jsonschema
import pytest
from click import unstyle
from markdown_it import MarkdownIt
from msgspec.structs import replace

from kscan.findings import Edit, Finding, Problem, Related, Summary, Witness
from kscan.report import FORMATS, render
from kscan.report.model import Report
from kscan.verdict import Verdict
from kscan_rules import RULES

PATH = "csrc/scale.cu"
LAUNCH = Related(
    path=PATH,
    line=31,
    column=11,
    end_line=31,
    end_column=20,
    message="bounds `row`",
    role="grid",
    source="  scale<<<x.size(0), 256>>>(out, x.size(1));",
)
FINDING = Finding(
    id="one",
    rule="index-overflow",
    confidence="high",
    message="`row * cols` can overflow `int`",
    path=PATH,
    line=14,
    column=7,
    end_line=14,
    end_column=17,
    function="scale",
    related=(LAUNCH,),
    witness=Witness(values={"x.size(0)": 32769}, bytes=2**32, shapes={"x": (32769, 65536)}, reaches=2**31),
    label="computed in `int`",
    help="widen before multiplying: `int64_t(row) * cols`",
    fix=(Edit(path=PATH, line=14, column=7, end_line=14, end_column=10, text="int64_t(row)"),),
    source="  out[row * cols + col] = v;",
)
CONFIRMED = Verdict(outcome="confirmed", summary="wrong result", evidence={"first wrap": "block 32768"}, script="r.py")

ODD = "a,b:c%0A\n::error::x\r\x1b[2J\u202e``` <img src=x> [l](1) {0} \udcff"
ODD_FINDING = replace(FINDING, path=f"{ODD}.cu", message=ODD, function=ODD, label=ODD, help=ODD, source=ODD, fix=())
ODD_SUMMARY = Summary(skipped=(Problem(path=ODD, reason=ODD),))


def shown(format, *findings, **fields):
    fields.setdefault("summary", Summary(files=1, kernels=2))
    return unstyle(render(Report(findings=findings, rules=RULES, **fields), format))


def test_text():
    summary = Summary(files=1, kernels=2, kernels_faulty=1, kernels_undecided=1, kernels_not_analyzed=1, hidden=3)
    assert shown("text", FINDING, summary=summary) == (
        "warning[index-overflow]: `row * cols` can overflow `int`\n"
        "  --> csrc/scale.cu:14:7 in scale\n"
        "14 |   out[row * cols + col] = v;\n"
        "   |       ^^^^^^^^^^ computed in `int`\n"
        "  ::: csrc/scale.cu:31:11\n"
        "31 |   scale<<<x.size(0), 256>>>(out, x.size(1));\n"
        "   |           --------- bounds `row`\n"
        "   = example: x of shape (32769, 65536); reaches 2147483648; needs at least 4 GiB\n"
        "   = harm: a wrong result, with no error\n"
        "   = help: widen before multiplying: `int64_t(row) * cols`\n"
        "   = confidence: high, not yet run; try `kscan confirm csrc/scale.cu:14`\n"
        "\n"
        "1 finding: 1 index-overflow.\n"
        "1 can be fixed with `kscan --fix`.\n"
        "Not shown: 3 hidden at lower confidence (see --min-confidence).\n"
        "Scanned 1 file with 2 kernels: 0 safe, 1 faulty, 1 undecided; "
        "1 kernel not analyzed (see --list-unanalyzed).\n"
    )


@pytest.mark.parametrize(("before", "cells"), [("\t", 4), ("/*漢字*/", 8), ("x" * 5000, 43)])
def test_the_mark_stays_under_its_expression(before, cells):
    start = len(before) + 1
    finding = replace(FINDING, source=f"{before}row * cols", column=start, end_column=start + 10)
    assert f"\n   | {' ' * cells}^^^^^^^^^^ computed" in shown("text", finding)


def test_a_span_of_two_lines_is_marked_on_both():
    finding = replace(FINDING, source="  out[row *\n      cols] = v;", end_line=15, end_column=11)
    assert "14 |   out[row *\n   |       ^^^^^\n15 |       cols] = v;\n   |       ^^^^ computed" in shown(
        "text", finding
    )
    assert "col=" not in shown("github", finding)


def test_a_terminal_gets_the_first_groups_in_full_and_a_table_of_the_rest():
    findings = [replace(FINDING, id=str(line), line=line, end_line=line) for line in range(1, 61)]
    short = shown("text", *findings, on_terminal=True)
    assert (short.count("warning["), short.count("\nwrong result  high")) == (10, 40)
    assert "And 10 more. To see them in full, add --top 60" in short
    assert shown("text", *findings, on_terminal=True, top=60) == shown("text", *findings)


def test_concise():
    first = shown("concise", FINDING).splitlines()[0]
    assert first == "csrc/scale.cu:14:7: warning: `row * cols` can overflow `int` (high confidence) [index-overflow]"


def test_kernels_not_analyzed_are_listed_on_request():
    summary = Summary(kernels_not_analyzed=1, not_analyzed=(Problem(path="a.cu", line=3, function="k", reason="why"),))
    assert "a.cu" not in shown("text", summary=summary)
    assert "a.cu:3: kernel `k` not analyzed: why" in shown("text", summary=summary, list_unanalyzed=True)


@pytest.mark.parametrize("format", FORMATS)
def test_a_verdict_shows_only_if_it_ran(format):
    assert "confirmed" in shown(format, FINDING, verdicts={"one": CONFIRMED})
    assert "confirmed" not in shown(format, FINDING, verdicts={}).split('"results"')[-1]
    assert format == "concise" or "block 32768" in shown(format, FINDING, verdicts={"one": CONFIRMED})


def annotations(output):
    found = re.findall(r"^::(\w+) (.*?)::(.*)$", output, re.MULTILINE)
    return [(level, dict(field.split("=", 1) for field in fields.split(",")), text) for level, fields, text in found]


def test_github_puts_confirmed_errors_first_and_paths_from_the_top_of_the_checkout():
    unsure = replace(FINDING, id="two", confidence="medium", line=20, end_line=20)
    output = shown("github", FINDING, unsure, verdicts={"two": CONFIRMED}, folder="lib")
    error, warning = annotations(output)
    assert (error[0], error[1]["line"], warning[0]) == ("error", "20", "warning")
    assert warning[1].items() >= {"file": "lib/csrc/scale.cu", "line": "14", "col": "7", "endColumn": "17"}.items()


def test_github_keeps_to_its_length_limit():
    ((_, _, text),) = annotations(shown("github", replace(FINDING, help="%" * 9000)))
    assert len(unquote(text)) == 4096


def test_the_step_summary_holds_what_annotations_cannot_and_stays_under_its_limit():
    findings = [replace(FINDING, id=str(line), line=line, end_line=line) for line in range(1, 8001)]
    summary = shown("markdown", *findings)
    assert len(summary.encode()) < 2**20
    listed = len(re.findall(r"`csrc/scale.cu:\d+` \*\*", summary))
    assert listed > 3000
    assert f"and {8000 - listed:,} more" in summary


def test_gitlab():
    first, second = json.loads(shown("gitlab", FINDING, replace(FINDING, id="two"), verdicts={"one": CONFIRMED}))
    assert first["location"] == {"path": PATH, "lines": {"begin": 14}}
    assert (first["check_name"], first["severity"], second["severity"]) == ("index-overflow", "critical", "major")
    assert first["fingerprint"] != second["fingerprint"]
    assert json.loads(shown("gitlab", replace(FINDING, line=99)))[0]["fingerprint"] == first["fingerprint"]


def test_sarif_has_related_locations_and_fixes():
    (run,) = json.loads(shown("sarif", FINDING))["runs"]
    (result,) = run["results"]
    region = {"startLine": 14, "startColumn": 7, "endLine": 14, "endColumn": 17}
    assert result["locations"][0]["physicalLocation"]["region"] == region
    assert result["relatedLocations"][0]["physicalLocation"]["region"]["startLine"] == 31
    assert result["message"]["text"].endswith("bounds `row`](1)")
    assert result["fixes"][0]["artifactChanges"][0]["replacements"][0]["insertedContent"] == {"text": "int64_t(row)"}
    descriptions = [rule["fullDescription"]["text"] for rule in run["tool"]["driver"]["rules"]]
    assert all(text.endswith(".") and len(text) <= 1024 for text in descriptions)


@pytest.mark.skipif("SARIF_SCHEMA" not in os.environ, reason="set SARIF_SCHEMA to the SARIF 2.1.0 JSON schema")
@pytest.mark.parametrize("findings", [(), (FINDING, ODD_FINDING)])
def test_sarif_agrees_with_the_schema(findings):
    log = json.loads(shown("sarif", *findings, summary=ODD_SUMMARY, verdicts={"one": CONFIRMED}))
    schema = json.loads(Path(os.environ["SARIF_SCHEMA"]).read_bytes())
    jsonschema.validate(log, schema, format_checker=jsonschema.FormatChecker())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(log | {"runs": [{}]}, schema)


@pytest.mark.parametrize("format", ["text", "concise", "markdown", "html", "github"])
def test_odd_text_cannot_steer_a_terminal_or_start_a_line(format):
    output = render(Report(findings=(ODD_FINDING,), summary=ODD_SUMMARY), format)
    assert not re.search("\x1b\\[2J|[\r\u202e\udcff]|^::error", output, re.MULTILINE)


def test_odd_text_stays_text_in_annotations():
    (_, fields, _), _ = annotations(shown("github", ODD_FINDING, summary=ODD_SUMMARY))
    assert unquote(fields["file"]).startswith("a,b:c%0A\n::error::x\r")


def test_odd_text_stays_text_in_markdown():
    html = MarkdownIt().render(shown("markdown", ODD_FINDING, summary=ODD_SUMMARY))
    assert set(re.findall(r"<(\w+)", html)) <= {"h2", "p", "ul", "li", "code", "strong", "pre"}


def test_odd_text_stays_text_in_sarif():
    (result,) = json.loads(shown("sarif", ODD_FINDING))["runs"][0]["results"]
    assert r"\[l\](1) {{0}}" in result["message"]["text"]
    uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert (unquote(uri, errors="surrogateescape"), ":" in uri) == (ODD_FINDING.path, False)
