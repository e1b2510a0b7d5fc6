"""The call of a launcher that a finding's example stands for, with a value for each argument."""

from __future__ import annotations

from collections import Counter

from kscan.explain.describe import Fault
from kscan.judge.evidence import buffer_bytes
from kscan.python.device import layouts
from kscan.python.machine import dtypes
from kscan.python.machine.machine import Frame
from kscan.python.machine.values import Dtype, Float, Free, Memory, Number, Tensor
from kscan.python.source.module import Function
from kscan.solve import shrinking
from kscan.solve.point import Point, Ranges, bounds_from
from kscan.symbolic import types
from kscan.symbolic.observations import Use
from kscan.symbolic.terms import Symbol, Term
from kscan.symbolic.values import Shape, Value
from kscan.trace import Argument, Call, Run, Trace

_FEWEST_ELEMENTS = 1 << 16  # for a tensor that neither the host nor the kernel says anything of


class _Writer:
    def __init__(self, frame: Frame, point: Point) -> None:
        self._frame, self._m, self._point = frame, frame.machine, point
        self._bytes: dict[Tensor | None, int] = {}
        self._indices: dict[Tensor | None, int] = {}  # what the kernels load from each, and index or count with
        self._extents: Counter[Term] = Counter()  # the least that the kernels' accesses need each to be
        for launch in self._m.seen.launches:
            steering = 0
            for use in launch.accesses:
                self._note_extents(use)
                steering |= use.offset.mask if use.offset else 0
            for buffer, size in buffer_bytes(launch, point).items():
                assert isinstance(buffer, Memory)
                elements = size // types.element_size(buffer.element)
                self._bytes[buffer.source] = max(self._bytes.get(buffer.source, 0), elements)
                for value in buffer.loads.values():
                    if isinstance(value, Number) and value.term.mask & steering:
                        self._indices[buffer.source] = max(self._indices.get(buffer.source, 0), point.value(value.term))

    def _note_extents(self, use: Use) -> None:
        shape = use.buffer.shape_seen if isinstance(use.buffer, Memory) else None
        if shape is None or use.offset is None or use.buffer is None or not (strides := self._m.strides[shape]):
            return
        guards = bounds_from(part for fact in use.path.since() for part in fact.parts if part.varying)
        reach, rank = Counter[int](), self._point.value(shape.rank)
        for addend, stride in layouts.addends(use.offset, strides, set()):
            step = max(self._point.value(stride), 1) if stride else 1
            steps = Ranges(self._point, guards).of(addend)[1] // use.buffer.element.byte_size() // step
            reach[(strides[stride] if stride else -1) % rank] += steps
        self._extents |= Counter({shape.dims[axis]: last + 1 for axis, last in reach.items()})

    def _extent(self, dim: Term) -> int:
        """One that the example has no need of is as long as the kernels take it to be."""
        is_idle = isinstance(dim, Symbol) and dim not in self._point.assigned
        return max(Ranges(self._point, {}).of(dim)[1], self._extents[dim] * is_idle)

    def _tensor(self, name: str, tensor: Tensor) -> Argument:
        point, shape, dtype = self._point, tensor.shape.value, tensor.dtype.value
        relatives = [other for other in self._bytes if other and other.shape is tensor.shape and other.name == name]
        if isinstance(shape, Shape):
            sizes = tuple(map(self._extent, shape.dims[: point.value(shape.rank)]))
        else:
            sizes = (max([_FEWEST_ELEMENTS, *(self._bytes[other] for other in relatives)]),)
        contents = next((self._indices[other] for other in relatives if other in self._indices), None)
        code = point.value(dtype.code) if isinstance(dtype, Dtype) else 0
        is_chosen = code or contents is not None or (isinstance(dtype, Dtype) and dtype.code in point.assigned)
        element = dtypes.NAMES[code] if is_chosen else ""
        return Argument(name=name, type="Tensor", kind="tensor", element=element, shape=sizes, contents=contents)

    def _argument(self, name: str, value: Value) -> Argument:
        m, point = self._m, self._point
        if not isinstance(value, Free):
            return Argument(name=name, type="", kind="real" if isinstance(value, Float) else "unknown")
        given = m.known_flag((value, None))
        if given is not None and not point.value(given):
            return Argument(name=name, type="None", kind="unknown")
        if value.tensor is not None:
            return self._tensor(name, value.tensor)
        flag = m.known_flag(value)
        if value.number is not None and value.number.term is not flag:
            return Argument(name=name, type="int", kind="integer", value=point.value(value.number.term))
        if flag is not None:
            return Argument(name=name, type="bool", kind="integer", value=point.value(flag))
        texts = (text for text, code in m.strings.items() if value.choice and code.low == point.value(value.choice))
        if isinstance(text := next(texts, None), str):
            return Argument(name=name, type="str", kind="unknown", element=text)
        return Argument(name=name, type="", kind="real" if m.models.is_a("real_names", name) else "unknown")

    def _call(self, function: Function, arguments: tuple[Argument, ...] = ()) -> Call:
        module = function.module
        return Call(
            function=function.name,
            scope=(function.parent.name,) if function.parent else (),
            kind="kernel" if self._m.index.is_jit(function) else "host",
            path=module.path,
            line=module.source.position(function.lo)[0],
            end_line=module.source.position(function.hi)[0],
            template_arguments={},
            arguments=arguments,
        )

    def run(self) -> Run:
        """An autograd function's class stands for its `apply`."""
        entry, given = self._m.entry
        arguments = tuple(self._argument(name, value) for name, value in given.keywords.items())
        inner = [frame.function for frame in self._frame.outwards() if frame.function is not entry]
        return Run(
            calls=(self._call(entry, arguments), *(self._call(f) for f in inner[::-1] if isinstance(f, Function)))
        )


def trace(fault: Fault) -> Trace | None:
    """None for CUDA in a string."""
    frame, evidence = fault.activation, fault.evidence
    if not isinstance(frame, Frame) or evidence is None:
        return None
    return Trace(
        witness=_Writer(frame, evidence.point).run(),
        control=_Writer(frame, shrinking.control(evidence.search, evidence.point)).run(),
        edits=fault.widening.listed() if fault.widening else (),
    )
