"""From a trace's arguments to the values that a script passes, and the C++ that puts them in place."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from kscan.trace import Argument, Call
from kscan_validate.settings import BufferSettings, FunctionSettings
from kscan_validate.source.dtypes import Element, element_named, opaque
from kscan_validate.source.plan import ITEM_BYTES, Arguments, Buffer, Glue, Unbuildable, Value
from kscan_validate.source.tensor_structs import as_struct, layout_of
from kscan_validate.source.unit.signature import Parameter, Signature

_HANDLE = re.compile(r"\w*(Stream|[Hh]andle|Event)_t\b|\bCUstream\b")
_ORDINAL = re.compile(r"(?i)(^|[._])(device|stream|handle|event)s?(_?(id|no|index))?(\[\d+\])*$")
_POINTED_TO = "pointed to"
_MAX_LISTS = 8


class Inputs:
    """Walks the witness's arguments and the control's side by side."""

    def __init__(self, settings: FunctionSettings, uses_torch: bool, host_objects: Collection[str] = ()) -> None:
        """`host_objects` are the parameters that the host follows with `->`."""
        self._host_objects = host_objects
        self.witness: Arguments = {}
        self.control: Arguments = {}
        self.guessed: list[str] = []
        self.opaque: list[str] = []  # objects that stay zeroed, since nothing is known of them
        self._settings = settings
        self._uses_torch = uses_torch
        self._takes_tensors = False
        self._inputs: list[tuple[str, str]] = []
        self._statements: dict[str, list[str]] = {}
        self._current: list[str] = []
        self._buffers: dict[str, str] = {}
        self._configured: set[str] = set()

    @property
    def glue(self) -> Glue:
        statements = {name: tuple(lines) for name, lines in self._statements.items()}
        return Glue(inputs=tuple(self._inputs), statements=statements, takes_tensors=self._takes_tensors)

    def bind(self, signature: Signature, witness: Call, control: Call, callee: Call | None = None) -> None:
        for position, parameter in enumerate(signature.parameters):
            if parameter.name in self._statements:  # the same name in another `#if` branch
                continue
            if parameter.is_pack or re.search(r"\bTensorIterator", parameter.declaration):
                raise Unbuildable(f"kscan cannot make up its parameter `{parameter.declaration}`")
            self._current = self._statements[parameter.name] = []
            traced, smaller = (_argument_for(parameter, position, call.arguments) for call in (witness, control))
            traced, smaller = (_with_every_list(argument, callee) for argument in (traced, smaller))
            if traced.kind == "pointer" and parameter.name not in self._settings.arguments:
                if parameter.name in self._host_objects:
                    traced = smaller = replace(traced, kind="struct")
                elif _is_opaque_handle(parameter, traced):
                    raise Unbuildable(f"kscan cannot make up the handle `{parameter.declaration}`")
            self._bind(parameter.name, parameter.name, traced, smaller)
            for path in self._settings.arguments.keys() - self._configured:
                if re.match(rf"{re.escape(parameter.name)}[.\[]", path):
                    blank = Argument(name=path, type="", kind="unknown")
                    self._bind(path, _expression_of(path), blank, blank)
        if unknown := self._settings.arguments.keys() - self._configured:
            names = ", ".join(self._statements)
            raise Unbuildable(f"the config names the argument `{min(unknown)}`, but its parameters are: {names}")

    def number(self, path: str, witness: int | float, control: int | float) -> str:
        """Add a plain value, and return its name in C++."""
        return self._add(path, "double" if isinstance(witness, float) else "int64_t", witness, control)

    def _add(self, path: str, c_type: str, witness: Value, control: Value) -> str:
        name = "in_" + re.sub(r"\W+", "_", path, flags=re.ASCII).strip("_")
        while any(name == taken for _, taken in self._inputs):
            name += "_"
        self._inputs.append((c_type, name))
        self.witness[path], self.control[path] = witness, control
        return name

    def _bind(self, path: str, target: str, witness: Argument, control: Argument) -> None:
        setting = self._settings.arguments.get(path)
        self._configured.add(path)
        if isinstance(setting, str):
            self._current.append(f"kscan::writable({target}) = {setting};")
        elif isinstance(setting, int | float):
            value = int(setting) if isinstance(setting, bool) else setting
            self._current.append(f"kscan::set({target}, {self.number(path, value, value)});")
        elif _HANDLE.search(witness.type):
            return
        elif re.search(r"\b(cudaDeviceProp|hipDeviceProp_t)\b", witness.type):
            self._current.append(f"kscan::read_device_properties(&kscan::object({target}));")
        elif witness.kind == "tensor" and (layout := layout_of(witness.type)):
            struct, dtype = as_struct(witness, layout)
            self._current.append(f"kscan::object({target}).{layout.dtype} = {dtype};")
            self._bind_members(path, target, struct, as_struct(control, layout)[0])
        elif witness.members and not self._is_tensor(witness):
            self._bind_members(path, target, witness, control)
        elif setting or witness.kind in ("pointer", "tensor"):
            self._bind_memory(path, target, witness, control, setting or BufferSettings())
        elif witness.kind in ("integer", "real"):
            self._current.append(f"kscan::set({target}, {self._scalar(path, witness, control)});")
        elif witness.kind == "callable":
            raise Unbuildable(f"it takes the function object `{path}`, which only its caller can make")
        else:
            self.opaque.append(path)
            if witness.kind == "struct":
                self._current.append(f"kscan::object({target});")

    def _is_tensor(self, argument: Argument) -> bool:
        return self._uses_torch and argument.kind == "tensor" and "Accessor" not in argument.type

    def _bind_members(self, path: str, target: str, witness: Argument, control: Argument) -> None:
        controls = {member.name: member for member in control.members}
        if "vector" in witness.type or "List" in witness.type or "[" in path:  # grow it once, so that nothing moves
            indices = [int(member.name) for member in witness.members if member.name.isdigit()]
            self._current += [f"kscan::element({target}, {max(indices)});"] if indices else []
        for position, member in enumerate(witness.members):
            index = member.name.strip("[]")
            if witness.kind != "array" and not index.isdigit():
                inner = f"{path}.{member.name}", f"kscan::object({target}).{member.name}"
            elif index.isdigit() or len(witness.members) > 1 or member.members:
                index = index if index.isdigit() else str(position)
                inner = f"{path}[{index}]", f"kscan::element({target}, {index})"
            else:  # it stands for every element
                inner = f"{path}[]", target
            self._bind(*inner, member, controls.get(member.name, member))

    def _scalar(self, path: str, witness: Argument, control: Argument) -> str:
        if witness.kind == "real":
            guess = 1e-5 if "eps" in path.lower() else 0.5
            return self.number(path, *(guess if a.value is None else float(a.value) for a in (witness, control)))
        if witness.value is None:
            self.guessed.append(path)
        value = int("bool" not in witness.type) if witness.value is None else witness.value
        if value == 1 and _ORDINAL.search(path):  # the analysis takes 1 where any number will do
            self.guessed.append(path)
            return self.number(path, 0, 0)
        return self.number(path, value, value if control.value is None else control.value)

    def _bind_memory(
        self, path: str, target: str, witness: Argument, control: Argument, setting: BufferSettings
    ) -> None:
        is_tensor = self._is_tensor(witness)
        values: list[Value]
        if setting.null or witness.value == 0:
            values = [None, None]
        elif witness.buffer in self._buffers and not is_tensor:
            values = [self._buffers[witness.buffer]] * 2
        else:
            values = [_buffer(argument, setting, is_tensor) for argument in (witness, control)]
            if witness.buffer:
                self._buffers[witness.buffer] = path
        index = len(self._inputs)
        name = self._add(path, "void*", *values)
        if values[0] is None:
            return
        if is_tensor:
            self._takes_tensors = True
            self._current.append(f"kscan::Lent lent{index}(kscan::object({target}), {name});")
        elif "Accessor" in witness.type and witness.shape:
            extents = zip(witness.shape, control.shape or witness.shape, strict=False)
            sizes = ", ".join(self.number(f"{path}.size({axis})", *pair) for axis, pair in enumerate(extents))
            self._current.append(f"kscan::access<{index}>({target}, {name}, {{{sizes}}});")
        elif witness.kind == "tensor" and not setting.length:
            raise Unbuildable(f"kscan cannot make up the tensor `{path}`")
        else:
            self._current.append(f"kscan::point<{index}>({target}, {name});")

    def settle(self, pointees: Mapping[int, Element | None], statements: Collection[str]) -> None:
        """Give each buffer its dtype, now that the compiler has said what the pointers point to."""
        lent = {int(match[1]) for line in statements if (match := re.match(r"kscan::Lent lent(\d+)", line))}
        for arguments in (self.witness, self.control):
            for index, (path, value) in enumerate(list(arguments.items())):
                if isinstance(value, Buffer) and index not in lent:
                    is_used = index in pointees or path in arguments.values()
                    pointee = pointees.get(index)
                    if pointee and not self._is_typed_in_config(path) and _has_other_size(value, pointee):
                        value = replace(value, dtype="", length=value.length and value.length // value.per_element)
                    arguments[path] = _typed(value, pointee) if is_used else None
            if any(isinstance(value, Buffer) and value.fill == f"&{_POINTED_TO}" for value in arguments.values()):
                arguments[_POINTED_TO] = Buffer(dtype="float32", fill="any", is_written=True)

    def _is_typed_in_config(self, path: str) -> bool:
        setting = self._settings.arguments.get(path)
        return isinstance(setting, BufferSettings) and bool(setting.dtype)


def _with_every_list(argument: Argument, callee: Call | None) -> Argument:
    """Parallel lists of tensors: the trace names only those that were read by a constant index."""
    lists = {
        int(m.name): m for m in argument.members if m.name.isdigit() and m.members and m.members[0].kind == "tensor"
    }
    if not lists or argument.kind != "array":
        return argument
    # A callee that takes the lists commonly has their number as its template argument.
    takes_them = callee is not None and any(given.name == argument.name for given in callee.arguments)
    sizes = callee.template_arguments.values() if callee and takes_them else ()
    count = max([max(lists) + 1, *(int(size) for size in sizes if size and size.isdigit() and int(size) <= _MAX_LISTS)])
    model = lists[min(lists)]
    filler = replace(model, members=tuple(replace(tensor, element="float", written=True) for tensor in model.members))
    return replace(argument, members=tuple(replace(lists.get(i, filler), name=str(i)) for i in range(count)))


def _is_opaque_handle(parameter: Parameter, traced: Argument) -> bool:
    is_hidden = not re.search(r"[*\[]", parameter.declaration) and not _HANDLE.search(parameter.declaration)
    return is_hidden and not traced.element and traced.length is None


def _argument_for(parameter: Parameter, position: int, arguments: Sequence[Argument]) -> Argument:
    named = next((argument for argument in arguments if argument.name == parameter.name), None)
    if named is None and position < len(arguments) and not arguments[position].name:
        named = arguments[position]
    declared = re.sub(rf"\b{parameter.name}\s*$|\b(__)?(global|constant|restrict)(__)?\b", "", parameter.declaration)
    if named and named.kind != "unknown":
        return named if named.type else replace(named, type=declared)
    blank = Argument(name=parameter.name, type=declared, kind="unknown")
    if "*" in declared:
        return replace(blank, kind="pointer", written="const" not in declared.split("*")[0])
    if element := element_named(declared.replace("&", "")):
        return replace(blank, kind="real" if "float" in element.dtype else "integer")
    return replace(blank, kind="tensor") if re.search(r"\bTensor\s*(const)?\s*&?\s*$", declared) else blank


def _expression_of(path: str) -> str:
    expression: str
    expression, *steps = re.findall(r"\w+", path)
    for step in steps:
        is_index = step.isdigit()
        expression = f"kscan::element({expression}, {step})" if is_index else f"kscan::object({expression}).{step}"
    return expression


def _buffer(argument: Argument, setting: BufferSettings, is_tensor: bool) -> Buffer:
    element = Element(setting.dtype) if setting.dtype else element_named(argument.element)
    shape = setting.shape or argument.shape
    length = setting.length or (math.prod(shape) if shape else argument.length)
    if is_tensor and shape is None:
        shape = (length,) if length else ()
    # 0 and 1 are what the analysis takes a value to be when any will do, and a constant would hide a wrong read.
    needed = argument.contents if argument.contents not in (0, 1) else None
    fill = needed if setting.fill is None else setting.fill
    is_integer = fill is not None or argument.contents is not None
    count = element.lanes if element else 1
    return Buffer(
        dtype=element.dtype if element else ("int64" if is_integer else "float16") if is_tensor else "",
        length=length and length * count,
        shape=shape if is_tensor else None,
        fill=fill,
        per_element=count,
        is_written=argument.written,
        is_dtype_open=is_tensor and element is None and not is_integer,
    )


def _has_other_size(buffer: Buffer, pointee: Element) -> bool:
    """The analysis may have read the element type in another `#if` branch than the one that was built."""
    built = ITEM_BYTES[pointee.dtype] * pointee.lanes
    return bool(buffer.dtype) and ITEM_BYTES[buffer.dtype] * buffer.per_element != built


def _typed(buffer: Buffer, pointee: Element | None) -> Buffer:
    if buffer.dtype:
        return buffer
    element = pointee or (opaque(4) if buffer.fill is None else Element("int32"))
    return replace(
        buffer,
        dtype=element.dtype,
        length=buffer.length and buffer.length * element.lanes,
        per_element=element.lanes,
        fill=f"&{_POINTED_TO}" if element.fill == "&" else element.fill if buffer.fill is None else buffer.fill,
    )
