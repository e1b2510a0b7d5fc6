"""Measurements as the short facts that a verdict carries."""

from __future__ import annotations

from kscan_validate.source.plan import Arguments, Buffer, Site
from kscan_validate.source.steps import Triple, Wrap

_MAX_VALUES = 16


def wrap(site: Site, seen: Wrap) -> str:
    operator = chr(seen.operation)
    kept_in = f"{'' if seen.is_signed else 'u'}int{seen.bits}"
    value = str(seen.left) if operator == "=" else f"{seen.left} {operator.replace('<', '<<')} {seen.right}"
    where = f"in block {seen.block}, thread {seen.thread}" if seen.on_device else "on the host"
    return f"`{site.text}`: {value} becomes {seen.kept} in {kept_in}, {where}"


def launch(sizes: tuple[Triple, Triple]) -> str:
    return f"grid {sizes[0]}, block {sizes[1]}"


def symptom(detail: str) -> str:
    kind, _, reason = detail.partition(": ")
    phrases = {
        "device fault": f"the GPU faults: {reason}",
        "failed call": f"a launch or a runtime call fails: {reason}",
        "stray write": "the kernel writes below its buffers",
        "crash": f"the process is {reason}" if reason.startswith("killed") else f"the process {reason}",
        "hang": "the call does not finish",
    }
    return phrases.get(kind, f"the result is wrong: {detail}")


def inputs(arguments: Arguments) -> str:
    shapes = [f"{path}: {v.dtype}{list(v.shape)}" for path, v in arguments.items() if isinstance(v, Buffer) and v.shape]
    numbers = [f"{path} = {value}" for path, value in arguments.items() if isinstance(value, int)]
    values = shapes + numbers
    size = sum(value.bytes for value in arguments.values() if isinstance(value, Buffer))
    return ", ".join(
        [*values[:_MAX_VALUES], *["..."] * (len(values) > _MAX_VALUES), f"{size / 2**30:.1f} GiB of buffers"]
    )
