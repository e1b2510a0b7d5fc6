"""Write a repro as a stand-alone script. The runner imports that very script, so the two cannot disagree."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection, Iterable
from pathlib import Path

from kscan.findings import Finding
from kscan_validate.source.cases import Cases
from kscan_validate.source.plan import Buffer, Check, Entry, Value

_TEMPLATES = Path(__file__).parent / "templates"
_BUILDS = {
    "overflow": "`untouched` is the source as it is. `widened` has kscan's fix, and is the reference.",
    "amax": "The kernel's amax must be no less than the largest value that it stores.",
    "launch": "The control is within the launch limits, and the witness is not.",
    "hip-launch": "The control is within ROCm's launch limit, and the witness is not.",
}


def script_name(repro_name: str) -> str:
    return f"test_{repro_name}.py"


def header(finding: Finding, *paragraphs: str) -> str:
    """The user's text goes in comments, one line each, where it cannot become code."""
    about = [f"{finding.path}:{finding.line}: {finding.rule}: {finding.message}", *paragraphs]
    about.append("After a fix, build it again with `kscan repro --rebuild -o BUNDLE`.")
    printable = ("".join(c if c.isprintable() else " " for c in paragraph) for paragraph in about)
    comments = ("\n".join(f"# {line}" for line in textwrap.wrap(paragraph, 116)) for paragraph in printable)
    docstring = '"""A repro written by kscan. It fails while the fault is there. Run it with python or pytest."""'
    return f"{docstring}\n\n" + "\n#\n".join(comments) + "\n"


def template(name: str, features: Collection[str] = ()) -> str:
    text = (_TEMPLATES / f"{name}.py.in").read_text()
    return re.sub(r"#if (\w+)\n(.*?)#endif\n", lambda m: m[2] if m[1] in features else "", text, flags=re.DOTALL)


def render(finding: Finding, check: Check, entry: Entry, cases: Cases) -> str:
    has_tensors = entry.glue.takes_tensors
    features = ["torch"] * entry.uses_torch + ["tensors"] * has_tensors
    modules = ["ctypes", *["json"] * (check == "hip-launch"), *["operator"] * (check == "amax"), "os"]
    how = "launches the kernel" if entry.is_kernel else "calls"
    fields = '"dtype length fill shape layout"' if has_tensors else '"dtype length fill"'
    defaults = '["pattern", None, torch.contiguous_format]' if has_tensors else '["pattern"]'
    shown = {"witness": cases.witness} if check == "amax" else {"control": cases.control, "witness": cases.witness}
    inputs = [
        _literal(name) for name, value in cases.witness.items() if isinstance(value, Buffer) and not value.is_written
    ]
    lines = [
        header(finding, f"It {how} `{entry.function}`, built from the real source. {_BUILDS[check]}"),
        *(f"import {module}" for module in modules),
        "from collections import namedtuple\nfrom pathlib import Path\nfrom unittest import SkipTest\n\nimport torch\n",
        f'Buffer = namedtuple("Buffer", {fields}, defaults={defaults})',
        "CASES = {",
        *(line for name, arguments in shown.items() for line in _case(name, arguments.items())),
        "}",
        *([f"INPUTS = [{', '.join(inputs)}]  # compared last"] if check == "overflow" else []),
        f"LIBRARY = {_literal(entry.library)}",
        f"GUARD_BYTES = {cases.guard_bytes:_}  # a negative 32-bit index lands at most this far below its buffer",
        template("common", features),
        "\n" + template(check),
        '\nif __name__ == "__main__":\n    test_repro()\n',
    ]
    return "\n".join(lines)


def _case(name: str, arguments: Iterable[tuple[str, Value]]) -> list[str]:
    return [
        f'    "{name}": {{',
        *(f"        {_literal(key)}: {_literal(value)}," for key, value in arguments),
        "    },",
    ]


def _literal(value: Value) -> str:
    if isinstance(value, Buffer):
        fields = [f"torch.{value.dtype}", _literal(value.length)]
        fields += [f"fill={_literal(value.fill)}"] if value.fill not in (None, "pattern") else []
        fields += [f"shape={value.shape}"] if value.shape is not None else []
        fields += ["layout=torch.channels_last"] if value.is_channels_last else []
        return f"Buffer({', '.join(fields)})"
    if isinstance(value, int):
        return f"{value:_}" if abs(value) > 99_999 else str(value)
    if isinstance(value, float) and not re.match(r"-?\d", repr(value)):
        return f'float("{value}")'
    is_plain = isinstance(value, str) and re.fullmatch(r"[\w ./&{}\[\]()-]*", value, re.ASCII)
    return f'"{value}"' if is_plain else ascii(value)
