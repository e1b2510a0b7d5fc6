"""Describe a live call to torch as a `Case`."""

from __future__ import annotations

import inspect
import keyword
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from kscan_validate.operator.cases import GRADIENT, Case, Input

_MOST_INPUTS = 7
_MOST_VALUES = 24
_SIZE_PARAMETER = re.compile(r"(?<!kernel_)size|shape|length|^num_|^(n|k|m|N|C|M|HxW|groups|row|col|end|steps)$")
_TAKEN_NAMES = {GRADIENT, "out", "copies", "torch", "run", "check"}


class Indescribable(Exception):
    """An argument has no place in a short script."""


def describe(
    name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], dim: int | None = None
) -> Case:
    """`dim` takes the place of the call's own `dim` argument, if it has one."""
    parameters, defaults = _signature(name, function, len(args))
    writer = _Writer(dim)
    texts = [writer.write(value, parameter) for value, parameter in zip(args, parameters, strict=False)]
    for key, value in kwargs.items():
        if key == "out" and value is not None:
            raise Indescribable(key)
        if key != "requires_grad" and not _is_default(value, defaults.get(key)):
            texts.append(f"{key}={writer.write(value, key)}")
    if len(writer.inputs) > _MOST_INPUTS:
        raise Indescribable("too many tensors")
    return Case(function=name, arguments=", ".join(texts), inputs=tuple(writer.inputs), integers=tuple(writer.integers))


def _is_default(value: object, default: object) -> bool:
    return type(value) is type(default) and value == default


def _signature(name: str, function: Callable[..., Any], count: int) -> tuple[list[str], dict[str, Any]]:
    """The names of the first `count` parameters, empty where unknown, and the known defaults."""
    names: list[str] = []
    defaults: dict[str, Any] = {}
    if inspect.isfunction(function):
        parameters = inspect.signature(function).parameters.values()
        names = [item.name for item in parameters if item.kind is item.POSITIONAL_OR_KEYWORD]
        defaults = {item.name: item.default for item in parameters}
    if not names:
        schemas = torch._C._jit_get_schemas_for_operator(f"aten::{name.rpartition('.')[2]}")
        overloads = [[item.name for item in schema.arguments if not item.kwarg_only] for schema in schemas]
        names = min((overload for overload in overloads if len(overload) >= count), key=len, default=[])
    return names + [""] * count, defaults


class _Writer:
    def __init__(self, dim: int | None) -> None:
        self.dim = dim
        self.inputs: list[Input] = []
        self.integers: list[int] = []

    def write(self, value: object, parameter: str) -> str:
        if isinstance(value, torch.Tensor):
            self.inputs.append(_describe_tensor(value, self._fresh_name(parameter)))
            return f"{{{self.inputs[-1].name}}}"
        if isinstance(value, (list, tuple)):
            items = ", ".join(self.write(item, parameter) for item in value)
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        if parameter == "dim" and type(value) is int and self.dim is not None:
            return str(self.dim)
        if parameter == "device" and value is not None:
            return '"{device}"'
        if type(value) is int and value > 0 and _SIZE_PARAMETER.search(parameter):
            self.integers.append(value)
            return f"{{{len(self.integers) - 1}}}"
        if isinstance(value, float):
            return repr(float(value)) if math.isfinite(value) else f'float("{value}")'
        if isinstance(value, str) and re.fullmatch(r"[\w ,.>-]*", value):
            return f'"{value}"'
        if value is None or value is ... or type(value) in (bool, int, slice, torch.dtype, torch.memory_format):
            return repr(value)
        raise Indescribable(type(value).__name__)

    def _fresh_name(self, parameter: str) -> str:
        stem = parameter.strip("_").lower()
        if stem in ("", "self", "input") or stem in _TAKEN_NAMES or keyword.iskeyword(stem):
            stem = "x"
        taken = {item.name for item in self.inputs} | {"device"}
        return next(name for name in (stem, *(f"{stem}{n}" for n in range(2, len(taken) + 3))) if name not in taken)


def _describe_tensor(tensor: torch.Tensor, name: str) -> Input:
    unusual = tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized or tensor.is_complex()
    if unusual or not tensor.numel():
        raise Indescribable("an empty, sparse, nested, quantized or complex tensor")
    data = tensor.detach().double()
    low, high = float(data.min()), float(data.max())
    if not math.isfinite(high - low):
        raise Indescribable("values that are not finite")
    values: tuple[int, ...] = ()
    if tensor.is_floating_point():
        low, high = _plain_range(low, high)
    else:
        # A negative index is a marker or counts from the end, so the numbers above it need not be valid.
        low, high = max(low, 0), max(high, 0)
        if tensor.numel() <= _MOST_VALUES:
            values = tuple(int(value) for value in data.flatten().tolist())
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(tensor.dim())
    return Input(
        name=name,
        shape=tuple(tensor.shape),
        dtype=str(tensor.dtype).removeprefix("torch."),
        low=low,
        high=high,
        values=values,
        differentiable=tensor.requires_grad,
        channels_last=bool(layout and not tensor.is_contiguous() and tensor.is_contiguous(memory_format=layout)),
    )


def _plain_range(low: float, high: float) -> tuple[float, float]:
    """Keep what makes a sample valid, such as a sign or being a probability, and stay well inside half precision."""
    if low >= 0:
        return (0.1, 0.9) if high <= 1 else (1, 2)
    return (-2, -1) if high <= 0 and low < high else (-1, 1)
