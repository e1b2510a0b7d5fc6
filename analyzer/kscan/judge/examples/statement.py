"""What a report says of an example. Few hosts check all that their kernels need, so each spare size could be wrong.

It gives the sizes that decide the fault, the way to it, or the memory. The others are whatever matches those.
"""

from __future__ import annotations

from collections import Counter
from math import prod

from kscan.judge.examples import axes
from kscan.judge.examples.footprint import Tensor
from kscan.judge.examples.growth import Grown
from kscan.judge.examples.moves import Mover
from kscan.judge.examples.scene import Scene
from kscan.symbolic.integers import INT64
from kscan.symbolic.terms import Symbol, Term

_SMALL_BUFFER = 1 << 24  # elements
_MOST_LENGTHS = 4
_ANOTHER_AXIS = 1.5  # a length says more than the extents do only if it is this much larger
_ROUNDING = 1.01  # a kernel's reach is only known to within its last tile


def _is_plain(name: str) -> bool:
    """A reader can find it among the arguments."""
    return "(" not in name and "[i]" not in name


class Statement:
    def __init__(self, scene: Scene, mover: Mover, example: Grown) -> None:
        self._scene, self._mover, self._example = scene, mover, example
        self._footprint, self._point = scene.footprint, example.point
        numbers, self._of_fault, self._stated = example.decisive
        self._equations = axes.equations(scene.checks)
        self._namesakes = Counter(size.name for size in numbers)
        named = Counter(tensor.name for tensor in self._footprint.tensors.values())
        plain = (t for t in self._footprint.tensors.values() if named[t.name] == 1 and "(" not in t.name)
        self.shapes = {tensor.name: shape for tensor in plain if (shape := self._shape(tensor))}
        shaped = (tensor for tensor in self._footprint.tensors.values() if tensor.name in self.shapes)
        in_shapes = sum(dim.mask for tensor in shaped for dim in tensor.dims)
        self.values = self._values(numbers, in_shapes)
        self.lengths = self._lengths()
        given = mover.with_equals(self._stated | in_shapes)
        self.is_partial = any(not size.mask & given for size in scene.axes)

    def _follows(self, dim: Symbol) -> bool:
        """From the stated sizes, or else any typical value suits it."""
        scene, mover, mask = self._scene, self._mover, self._mover.with_equals(dim.mask)
        if mask & self._stated:
            return True
        if not self._example.is_natural:
            return False
        if any(each.mask & dim.mask and self._is_set_by(each, dim) for each in self._equations):
            return True
        if tie := next((tie for tie in mover.ties if tie.size is dim), None):
            return tie.is_exact
        axis = scene.axes.get(dim)
        # The rows of one tensor are mostly those of another, whether or not the code says so.
        rivals = (size for size, other in scene.axes.items() if other is axis and axis.grows)
        return bool(axis and mask & self._footprint.measured) and not any(size.mask & self._stated for size in rivals)

    def _is_set_by(self, equation: Term, dim: Symbol) -> bool:
        """It equates the extent to a constant, or to what is computed from stated sizes."""
        sides = [axes.symbol_behind(side, self._point) or side for side in equation.args]
        others = [other for side, other in (sides, sides[::-1]) if side is dim]
        return any(not other.mask or other.mask & self._mover.with_equals(self._stated) for other in others)

    def _shape(self, tensor: Tensor) -> tuple[int, ...]:
        """Empty unless it is known and holds the kernel's offsets. Those give one extent that nothing reads."""
        footprint, point = self._footprint, self._point
        read = [dim for dim in tensor.dims if dim not in tensor.unread]
        has, reach = self._read_length(tensor), footprint.reach(tensor.shape.numel, point)
        mask = sum(dim.mask for dim in read)
        matters = (self._mover.with_equals(mask) if max(has, reach) >= _SMALL_BUFFER else mask) & self._stated
        if not matters or tensor.is_flat or max(has, reach) <= 2 or not all(map(self._follows, read)):
            return ()
        if self._is_indexed_by_spare_data(tensor) and (tensor.unread or not tensor.dims[0].mask & self._of_fault):
            return ()
        is_full = reach <= has * _ROUNDING
        if not tensor.has_its_rank:
            return tuple(map(point.value, read)) if tensor.measured == tensor.dims and reach and is_full else ()
        if len(tensor.unread) != (not is_full) or (tensor.unread and not self._example.is_natural):
            return ()
        return tuple(-(-reach // has) if dim in tensor.unread else point.value(dim) for dim in tensor.dims)

    def _is_indexed_by_spare_data(self, tensor: Tensor) -> bool:
        """A table has as many rows as its indices need, and the example has not chosen those."""
        reach = self._footprint.by_count.get(tensor.shape.numel)
        symbols = self._footprint.seen.symbols_in(reach.mask & ~self._stated) if reach else ()
        return any(symbol.kind == "loaded" for symbol in symbols)

    def name(self, size: Symbol) -> str:
        """The argument's own, or the variable's if it comes from somewhere less plain."""
        owner = size.name.rpartition(".")[0]
        is_external = size.mask & self._footprint.seen.external and "(" in size.name
        is_foreign = is_external or size.kind == "opaque" or "[i]" in size.name
        is_plain = size.kind == "loaded" or not (is_foreign or "(" in owner or self._namesakes[size.name] > 1)
        return size.name if is_plain or size not in self._scene.names else self._scene.names[size][0]

    def _values(self, numbers: list[Symbol], in_shapes: int) -> dict[str, int]:
        """Those of the fault come first."""
        point, owners = self._point, {dim: t for t in self._footprint.tensors.values() for dim in t.dims}
        given = self._mover.with_equals(in_shapes)
        found: dict[str, int] = {}
        for size in sorted(numbers, key=lambda size: not size.mask & self._of_fault):
            tensor = owners.get(size)
            if tensor and tensor.name in self.shapes:
                found |= {f"{tensor.name}.size({axis})": each for axis, each in enumerate(self.shapes[tensor.name])}
            elif not size.mask & self._stated or (tensor and size.mask & given & ~self._of_fault):
                continue
            elif tensor and tensor.is_flat:
                count = point.value(tensor.shape.numel)
                found |= {f"{tensor.name}.numel()": count} if count > 1 else {}
            elif name := self.name(size):
                found[name] = min(max(point.value(size), found.get(name, -1)), INT64.maximum)
                given |= self._mover.with_equals(size.mask)
        return found | self._scene.evidence.layout_at(point)

    def _read_length(self, tensor: Tensor) -> int:
        return prod(self._point.value(dim) for dim in tensor.dims if dim not in tensor.unread)

    def _lengths(self) -> dict[str, int]:
        """Of the largest buffers that the caller passes, if the kernel's offsets are what sets them."""
        footprint, found = self._footprint, dict[str, int]()
        for buffer, length in footprint.lengths(self._point).items():
            name, tensor = footprint.input_behind(buffer), buffer.shape and footprint.tensors.get(buffer.shape.numel)
            is_given = name in self.shapes or f"{name}.numel()" in self.values
            is_given |= bool(tensor and length < _ANOTHER_AXIS * self._read_length(tensor))
            if name and _is_plain(name) and not is_given and _SMALL_BUFFER <= length <= self._example.memory:
                found[name] = max(length, found.get(name, 0))
        return dict(sorted(found.items(), key=lambda item: -item[1])[:_MOST_LENGTHS])
