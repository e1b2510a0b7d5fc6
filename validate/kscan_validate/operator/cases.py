"""A call to a torch function, as data that can be resized, tiled and printed as Python."""

from __future__ import annotations

import math
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

INTEGER = ""
GRADIENT = "grad"

# One size in a call: (input's name, dimension), or (INTEGER, position in `Case.integers`).
Slot = tuple[str, int]


class Input(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A tensor argument, filled at random from `low` to `high` unless it has `values`."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    low: float
    high: float
    values: tuple[int, ...] = ()  # of a short integer tensor, such as offsets, whose order may matter
    differentiable: bool = False
    channels_last: bool = False

    @property
    def is_real(self) -> bool:
        return "float" in self.dtype


class Case(Struct, frozen=True, kw_only=True, omit_defaults=True):
    function: str  # such as "torch.nn.functional.pad"
    arguments: str  # a format string: inputs by name, `integers` by position
    inputs: tuple[Input, ...]
    integers: tuple[int, ...] = ()  # arguments that may be sizes

    def sizes(self) -> dict[Slot, int]:
        extents = {(item.name, dim): size for item in self.inputs for dim, size in enumerate(item.shape)}
        return extents | {(INTEGER, position): size for position, size in enumerate(self.integers)}

    def resized(self, sizes: Mapping[Slot, int]) -> Case:
        inputs = []
        for item in self.inputs:
            shape = tuple(sizes.get((item.name, dim), size) for dim, size in enumerate(item.shape))
            inputs.append(item if shape == item.shape else replace(item, shape=shape, values=()))
        integers = tuple(sizes.get((INTEGER, position), size) for position, size in enumerate(self.integers))
        return replace(self, inputs=tuple(inputs), integers=integers)

    @property
    def rank(self) -> int:
        return max((len(item.shape) for item in self.inputs), default=0)

    @property
    def elements(self) -> int:
        """Of the largest input."""
        return max((math.prod(item.shape) for item in self.inputs), default=1)


class Axis(Struct, frozen=True):
    """Sizes that must change together."""

    slots: tuple[Slot, ...]
    tiles: bool  # whether tiling the inputs along it tiles a result


class Result(Struct, frozen=True):
    """A result that the large call must repeat along `dim`."""

    expression: str  # such as "out[1]" or "x.grad"
    dim: int
    shape: tuple[int, ...]  # for one copy
    itemsize: int


class Experiment(Struct, frozen=True, kw_only=True):
    """A small case, and how to tile it. Only the number of copies is left open."""

    case: Case
    axis: tuple[Slot, ...] = ()
    wrt: tuple[str, ...] = ()  # inputs to differentiate by
    gradient: Input | None = None
    gradient_of: str = "out"
    results: tuple[Result, ...] = ()
    without_cudnn: bool = False
    # Along an axis that does not tile, the real inputs are constant and only each result's range is compared.
    constant: bool = False

    @property
    def inputs(self) -> tuple[Input, ...]:
        return (*self.case.inputs, self.gradient) if self.gradient else self.case.inputs

    def shape(self, item: Input, copies: int) -> tuple[int, ...]:
        return tuple(size * copies if (item.name, dim) in self.axis else size for dim, size in enumerate(item.shape))

    @property
    def title(self) -> str:
        return f"{self.case.function} backward" if self.wrt else self.case.function
