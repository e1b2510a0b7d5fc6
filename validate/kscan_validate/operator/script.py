"""The text of a repro. Every run that kscan makes executes this same text, so the script is what was measured."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from kscan_validate.operator.cases import INTEGER, Experiment, Input, Result

TOLERANCE = 0.02  # of a result's largest magnitude; far above rounding, far below a misplaced value
CHUNK_ELEMENTS = 2**27
_MOST_LINES = 39


class Size(Struct, frozen=True, kw_only=True):
    copies: int
    control_copies: int
    bytes: int  # the peak, with `copies`
    result_bytes: int  # for each copy, whatever the call allocates


def write_script(experiment: Experiment, size: Size, device: str, headline: str = "") -> str:
    largest = max(math.prod(result.shape) for result in experiment.results)
    test = "test_" + re.sub(r"\W+", "_", experiment.title.rpartition(".")[2]).strip("_")
    results = ", ".join(_result_text(result, experiment.constant) for result in experiment.results)
    skip = [
        "    if torch.cuda.mem_get_info()[0] < BYTES_NEEDED:",
        '        raise __import__("unittest").SkipTest(f"needs {BYTES_NEEDED / 2**30:.1f} GiB of free GPU memory")',
    ]
    poison = f'torch.full((copies * RESULT_BYTES,), 255, dtype=torch.uint8, device="{device}")'
    header = [
        *([f'"""{_docstring_text(headline)}"""'] if headline else []),
        "import torch",
        "",
        *_constants(experiment),
        f"COPIES, CONTROL_COPIES, CHUNK = {size.copies:_}, {size.control_copies:_}, "
        f"{max(1, CHUNK_ELEMENTS // largest):_}",
        f"BYTES_NEEDED, RESULT_BYTES = {size.bytes:_}, {size.result_bytes:_}",
    ]
    run = _run_function(experiment, device, f"[{results}]", [f"{poison}  # so unwritten results show"])
    law = (
        "the range of each result must not change with the size"
        if experiment.constant
        else "tiled inputs give tiled results"
    )
    check = [
        f"def check(copies):  # {law}",
        "    for (name, want, dim), (_, got, _) in zip(run(1), run(copies)):",
        f"        tolerance = {TOLERANCE} * want.abs().max() if want.is_floating_point() else 0",
        "        tiles = got.detach().unflatten(dim, (-1, want.size(dim))).movedim(dim, 0)",
        "        for n, chunk in enumerate(tiles.split(CHUNK)):",
        "            error = (chunk.float() - want.detach().float()).abs_()",
        "            first = n * CHUNK + (error <= tolerance).flatten(1).all(1).int().argmin()",
        '            assert error.max() <= tolerance, f"{name} is wrong in copy {first}, by up to {error.max():g}"',
    ]
    entry = [
        f"def {test}():",
        *(skip if device == "cuda" else []),
        "    check(CONTROL_COPIES)",
        "    check(COPIES)",
    ]
    blocks = [header, run, check, entry, ['if __name__ == "__main__":', f"    {test}()"]]
    room = _MOST_LINES - sum(map(len, blocks))
    gap = "\n" * (1 + max(0, min(2, room // (len(blocks) - 1))))
    return gap.join("\n".join(block) for block in blocks) + "\n"


def load_script(text: str) -> dict[str, Any]:
    names: dict[str, Any] = {"__name__": "repro"}
    exec(compile(text, "<repro>", "exec"), names)
    return names


def load_run(experiment: Experiment, device: str) -> Callable[[int], Any]:
    """The script's `run`, returning the call's result and then the gradients."""
    returned = ", ".join(["out", *(f"{name}.grad" for name in experiment.wrt)])
    lines = ["import torch", *_constants(experiment), *_run_function(experiment, device, f"[{returned}]", [])]
    run: Callable[[int], Any] = load_script("\n".join(lines))["run"]
    return run


def call_text(experiment: Experiment, device: str, copies: int | None = None) -> str:
    """The call, with its integers as constants or, given `copies`, as numbers."""
    integers = []
    for position, value in enumerate(experiment.case.integers):
        is_tiled = (INTEGER, position) in experiment.axis
        if copies is None:
            integers.append(f"SIZES[{position}]" + " * copies" * is_tiled)
        else:
            integers.append(str(value * copies if is_tiled else value))
    names = {item.name: item.name for item in experiment.case.inputs}
    return f"{experiment.case.function}({experiment.case.arguments.format(*integers, **names, device=device)})"


def _result_text(result: Result, constant: bool) -> str:
    compared = f"torch.stack({result.expression}.detach().aminmax())" if constant else result.expression
    return f'("{result.expression}", {compared}, {result.dim})'


def _constants(experiment: Experiment) -> list[str]:
    values: dict[str, object] = {f"{item.name.upper()}_SHAPE": item.shape for item in experiment.inputs}
    if experiment.case.integers:
        values["SIZES"] = experiment.case.integers
    lines = [f"{', '.join(values)} = {', '.join(map(str, values.values()))}"] if values else []
    return lines + ["torch.backends.cudnn.enabled = False"] * experiment.without_cudnn


def _run_function(experiment: Experiment, device: str, returned: str, before_call: list[str]) -> list[str]:
    body = ["torch.manual_seed(0)"]
    body += [f"{item.name} = {_tensor_text(item, experiment, device)}" for item in experiment.inputs]
    body += [*before_call, f"out = {call_text(experiment, device)}"]
    if experiment.wrt:
        gradient = experiment.gradient.name if experiment.gradient else f"torch.ones_like({experiment.gradient_of})"
        body.append(f"{experiment.gradient_of}.backward({gradient})")
    return ["def run(copies):", *(f"    {line}" for line in [*body, f"return {returned}"])]


def _tensor_text(item: Input, experiment: Experiment, device: str) -> str:
    shape = f"{item.name.upper()}_SHAPE"
    placement = f'dtype=torch.{item.dtype}, device="{device}"'
    if item.values:
        text = f"torch.tensor({list(item.values)}, {placement}).view({shape})"
    elif item.is_real and experiment.constant:
        text = f"torch.full({shape}, {(item.low + 3 * item.high) / 4:g}, {placement})"
    elif item.is_real:
        text = f"torch.empty({shape}, {placement}).uniform_({item.low:g}, {item.high:g})"
    else:
        text = f"torch.randint({int(item.low)}, {int(item.high) + 1}, {shape}, {placement})"
    repeats = ["copies" if (item.name, dim) in experiment.axis else "1" for dim in range(len(item.shape))]
    if "copies" in repeats:
        text += f".repeat({', '.join(repeats)})"
    if item.channels_last:
        text += f".contiguous(memory_format=torch.channels_last{'_3d' * (len(item.shape) == 5)})"
    return text + ".requires_grad_()" * (item.name in experiment.wrt)


def _docstring_text(text: str) -> str:
    return text.encode("unicode_escape").decode("ascii").replace('"', '\\"')
