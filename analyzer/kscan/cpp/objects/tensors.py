"""The meanings that models give to the methods and functions of tensors."""

from __future__ import annotations

from itertools import takewhile

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert, fresh
from kscan.cpp.machine.cpp_values import Argument, Place
from kscan.cpp.machine.machine import Machine
from kscan.cpp.objects import layouts, lists
from kscan.cpp.resolve import templates
from kscan.symbolic import hazards, inputs, shapes, terms, types
from kscan.symbolic.integers import BOOL, INT32, INT64, UINT64, UNRESOLVED, IntType
from kscan.symbolic.merge import merge
from kscan.symbolic.terms import Term
from kscan.symbolic.types import Type
from kscan.symbolic.values import Cell, Int, Items, Pointer, Shape, Sizes, Tensor, Unknown, Value, shape_of

# Meanings that no other class gives to a method of that name.
_ONLY_TENSORS = frozenset(
    {"numel", "byte_size", "stride", "rank", "view", "like", "sizes"}
    | {"accessor", "accessor32", "fits32", "bytes_fit32", "split32"}
)
_VIEWS = ("view", "view_as", "unsqueeze", "squeeze", "flatten", "select", "narrow", "transpose", "permute")
_WIDEST_ELEMENT = 16
_BYTE_STRIDE = 4  # a tensor with strides in bytes is taken to hold floats
_INT_MAX = terms.const(INT32.maximum)


def implies_tensor(m: Machine, owner: Unknown, name: str, args: list[Argument]) -> bool:
    meaning = m.tables.members.get(name)
    if owner.as_tensor is not None or (owner.like is not None and meaning not in (None, "operand", "item")):
        return True
    return meaning in _ONLY_TENSORS or (meaning == "size" and bool(args)) or m.models.is_a("tensor_data", name)


def _reshaped(m: Machine, meaning: str, shape: Shape, numbers: list[Term], args: list[Argument]) -> Shape:
    axis = shapes.wrapped_axis(numbers[0], shape.rank) if numbers else terms.ZERO
    if meaning == "view":  # as other sizes, or as another dtype
        return shapes.viewed(shape, new) if (new := _requested(m, args)) else shapes.guessed(shape)
    if meaning == "view_as" and args and isinstance(args[0].value, Tensor):
        other = shape_of(args[0].value)
        m.assume(terms.equal(shape.numel, other.numel), "implied")
        return shapes.row_major(other)
    if meaning == "permute" and args and (axes := lists.as_shape(m, args[0].value)) and axes.rank.constant:
        return shapes.permuted(shape, axes.dims)
    if meaning == "unsqueeze":
        return shapes.unsqueezed(shape, numbers[0] if numbers else terms.ZERO)
    if meaning == "select" and numbers:
        return shapes.without_axis(shape, axis, None)
    if meaning == "squeeze" and numbers:  # it leaves a longer axis alone
        is_single = terms.equal(shapes.extent(shape, axis), terms.ONE)
        without, kept = shapes.without_axis(shape, axis, shape.numel), shapes.row_major(shape)
        merged = merge(is_single, without, kept)
        assert isinstance(merged, Shape)
        return merged
    if meaning == "narrow" and len(numbers) == 3:
        return shapes.narrowed(shape, axis, numbers[2])
    if meaning == "transpose":
        return shapes.transposed(shape, axis, shapes.wrapped_axis(numbers[1], shape.rank) if numbers[1:] else terms.ONE)
    if meaning == "flatten" and numbers:
        last = shapes.wrapped_axis(numbers[1] if numbers[1:] else terms.const(-1), shape.rank)
        return shapes.flattened(shape, axis, last)
    if meaning == "flatten" and not args:
        return Shape(terms.ONE, (shape.numel,))
    guess = shapes.guessed(shape)
    return Shape(guess.rank, guess.dims, shape.numel)


def _requested(m: Machine, args: list[Argument]) -> Shape | None:
    """The shape that a factory or `resize_` is asked for."""
    shape = lists.as_shape(m, args[0].value) if args else None
    if shape is not None:
        hazards.allocate(m, args[0].value, args[0].node, shape.numel)
        for dim in shape.dims if shape.rank.op == "const" and isinstance(args[0].value, Items) else ():
            if dim.op == "-" and dim.low < 0 and not dim.varying:
                m.assume(terms.at_most(terms.ZERO, dim), "implied")
        if len(shape.dims) == 1:
            shapes.mark_total(shape.dims[0])
    return shape


def _counted_up(m: Machine, args: list[Argument]) -> Shape | None:
    """Of `arange(stop)`, `arange(start, stop)` or `arange(start, stop, step)`."""
    numbers = [a.value.term for a in takewhile(lambda a: isinstance(a.value, Int), args) if isinstance(a.value, Int)]
    if len(numbers) < 2:
        return _requested(m, args)
    count = terms.ceil_div(terms.sub(numbers[1], numbers[0]), numbers[2] if numbers[2:] else terms.ONE)
    return Shape(terms.ONE, (count,))


def _element_size(element: Type) -> Term:
    size = terms.const(element.byte_size())
    is_known = isinstance(element, IntType) or (isinstance(element, types.RealType) and not element.any_dtype)
    return size if is_known else terms.estimate(size, 1, _WIDEST_ELEMENT)


def _new(m: Machine, shape: Shape | None, dense: bool = True) -> Tensor:
    return inputs.tensor("", shape, dense=dense) if shape else inputs.as_tensor(m, Unknown(""))


def _resize(m: Machine, tensor: Tensor, shape: Shape | None) -> Tensor:
    if shape is not None:
        inputs.note_extents(shape)
        m.write(tensor.shape, shapes.row_major(shape))  # not dense: one that has these sizes keeps its strides
    return tensor


def _data(m: Machine, tensor: Tensor, node: ir.Node) -> Pointer:
    buffer = tensor.buffer
    if tensor.index_type is None:
        buffer.shape = shape_of(tensor)
    element = templates.explicit_type(m, node)
    if element is not None and not isinstance(element, types.UnknownType):
        buffer.element = element
    return Pointer(buffer, element or (buffer.element if tensor.index_type else types.VOID))


def member(m: Machine, tensor: Tensor, name: str, args: list[Argument], node: ir.Node) -> Place:
    meaning = m.tables.members.get(name)
    if meaning is None:
        # Dtype, device, layout and the like: whatever the code asks for, an input can have.
        key = (name, *(a.value.term if isinstance(a.value, Int) else a.value for a in args))
        is_field = isinstance(node, ir.Member)
        unknown = Unknown(
            f"{tensor.name}.{name}{'' if is_field else '()'}",
            is_field and m.models.is_a("scalar_fields", name),
            like=tensor if args else None,
            sized=not is_field and m.models.gives_a_size(name),
        )
        return tensor.results.setdefault(key, unknown)
    layouts.open_if_tested(m, tensor, node)
    return _apply(m, meaning, tensor, args, node)


def _apply(m: Machine, meaning: str, tensor: Tensor, args: list[Argument], node: ir.Node) -> Place:
    shape = shape_of(tensor)
    if meaning in ("sizes", "strides") and args:
        meaning = meaning.removesuffix("s")  # `x.shape(0)`
    numbers = [
        inputs.as_int(m, a.value).term
        for a in args
        if isinstance(a.value, Int) or (isinstance(a.value, Unknown) and meaning in ("size", "stride"))
    ]
    if meaning == "size" and args and isinstance(dims := args[0].value, Sizes):
        numbers = [terms.add(dims.stop, dims.start)]  # in TensorFlow's `x.dims() - 1`, `dims` is the rank
    other = next((shape_of(argument.value) for argument in args if isinstance(argument.value, Tensor)), None)
    if shape.dims and isinstance(first := shape.dims[0], terms.Symbol):
        first.counted |= meaning == "numel"
        first.measured |= meaning in ("size", "sizes", "stride", "strides", "accessor", "accessor32")
    match meaning:
        case "numel":
            return Int(shape.numel, INT64)
        case "rank":
            return Int(shape.rank, INT64)
        case "size" | "stride" if numbers:
            sizes = Sizes(shape, terms.ZERO, shape.rank, int(meaning == "stride"), tensor.buffer)
            found = shapes.size_at(m, sizes, shapes.checked_axis(m, shape, numbers[0]))
            return Int(found.term, tensor.index_type or INT64)
        case "size":
            return Int(shape.numel, INT64)
        case "sizes" | "strides" | "byte_strides":
            return Sizes(
                shape, terms.ZERO, shape.rank, {"sizes": 0, "strides": 1}.get(meaning, _BYTE_STRIDE), tensor.buffer
            )
        case "element_size" | "byte_size":
            size = _element_size(tensor.buffer.element)
            return Int(size if meaning == "element_size" else terms.mul(shape.numel, size), UINT64)
        case "data":
            return _data(m, tensor, node)
        case "accessor" | "accessor32":
            return _accessor(m, meaning, tensor, node)
        case "fits32" | "bytes_fit32":
            fits = terms.less(shape.numel, numbers[0] if numbers else _INT_MAX)
            tensor.buffer.dense_if.append(fits)  # it tests the largest offset too
            tensor.buffer.small_if += [fits] if meaning == "bytes_fit32" else []
            return Int(fits, BOOL)
        case "is_dense":
            return Int(layouts.is_dense(m, tensor, args[0] if args else None), BOOL)
        case "check_dense":
            m.assume(layouts.is_dense(m, tensor, None))
        case "split32":
            part = inputs.free_tensor(m, tensor.name)
            m.assume(terms.less(shape_of(part).numel, _INT_MAX))
            part.buffer.dense_if.append(terms.TRUE)
            part.buffer.small_if.append(terms.TRUE)
            return convert.list_of(m, [part])
        case "same_shape" | "check_same_shape" | "check_same_numel" if other:
            same = (
                terms.equal(shape.numel, other.numel) if meaning.endswith("numel") else shapes.same_shape(shape, other)
            )
            m.assume(same if meaning.startswith("check") else terms.TRUE)
            return Int(same, BOOL)
        case "check_same_numel" if numbers:
            m.assume(terms.equal(shape.numel, numbers[0]))
        case "check_rank" | "check_size" | "check_shape_at":
            _check(m, meaning, shape, numbers, args)
        case "contiguous" if args and tensor.index_type is None:
            return inputs.tensor(tensor.name, layouts.in_format(m, shape, args[0]), tensor.buffer.element, dense=True)
        case "contiguous" if tensor.index_type is None and not _is_row_major(tensor):
            return inputs.tensor(tensor.name, shapes.row_major(shape), tensor.buffer.element, dense=True)
        case "same" | "operand" | "contiguous":
            return tensor
        case "like":  # an argument may ask for another layout
            return inputs.tensor("", shape, dense=not args or shape.channels_last is terms.FALSE)
        case "converted":  # it may be the tensor itself, strides and all
            return inputs.tensor("", shape, dense=terms.TRUE in tensor.buffer.dense_if)
        case "new":
            return _new(m, _requested(m, args))
        case "expand":
            listed = bool(args) and isinstance(args[0].node, (ir.Braces, ir.Call))
            wanted = lists.as_shape(m, args[0].value) if listed else None
            return inputs.tensor(
                tensor.name, shapes.expanded(shape, wanted) if wanted else other or shapes.guessed(shape)
            )
        case "resize" | "resize_as":
            return _resize(m, tensor, other or _requested(m, args))
        case _ if meaning in _VIEWS:
            view = inputs.tensor(tensor.name, _reshaped(m, meaning, shape, numbers, args), tensor.buffer.element)
            in_order = (
                meaning not in ("select", "narrow", "transpose", "permute") and shape.channels_last is terms.FALSE
            )
            view.buffer.dense_if = [*tensor.buffer.dense_if] if in_order else []
            return view
        case "sources":
            return _sources(m, tensor)
        case "item":
            type_ = templates.explicit_type(m, node)
            return fresh.value(m, type_, f"{tensor.name}.item()", "loaded") if type_ else Unknown("")
    return Unknown("")


def _is_row_major(tensor: Tensor) -> bool:
    return terms.TRUE in tensor.buffer.dense_if and shape_of(tensor).channels_last is terms.FALSE


def _sources(m: Machine, tensor: Tensor) -> Value:
    if ("src",) not in tensor.results:
        rank = shape_of(tensor).rank.constant
        count = Cell(Int(terms.const(8), UINT64))
        tensor.results["src",] = Items(
            types.AUTO,
            count,
            {},
            lambda at: inputs.free_tensor(m, f"{tensor.name}.src[{at or 0}]", rank, tensor.buffer.element),
        )
    return tensor.results["src",]


def _accessor(m: Machine, meaning: str, tensor: Tensor, node: ir.Node) -> Tensor:
    shape = shape_of(tensor)
    index_type = INT32 if meaning == "accessor32" else templates.explicit_type(m, node, 3) or INT64
    if meaning == "accessor32":
        m.assume(terms.at_most(shape.numel, _INT_MAX))  # it does not test the strides
    listed = node.callee.arguments if isinstance(node, ir.Call) and isinstance(node.callee, ir.Member) else None
    rank = templates.template_argument(m, listed[1]) if listed and len(listed) > 1 else None
    if isinstance(rank, Int) and rank.term.constant:
        m.assume(terms.equal(shape.rank, rank.term), "implied")
        shape = Shape(rank.term, shape.dims[: rank.term.low], shape.total, shape.channels_last, shape.inner_axis)
    buffer = _data(m, tensor, node).buffer
    return Tensor(tensor.name, Cell(shape), buffer, index_type if isinstance(index_type, IntType) else UNRESOLVED)


def _check(m: Machine, meaning: str, shape: Shape, numbers: list[Term], args: list[Argument]) -> None:
    if meaning != "check_size" and numbers:
        m.assume(terms.equal(shape.rank, numbers[-1 if meaning == "check_rank" else 0]))
    if meaning != "check_rank" and len(numbers) >= 2:
        m.assume(terms.equal(shapes.extent(shape, shapes.checked_axis(m, shape, numbers[-2])), numbers[-1]))
    elif meaning == "check_size" and args and (wanted := lists.as_shape(m, args[0].value)):
        m.assume(shapes.same_shape(shape, wanted))


def _check_all(m: Machine, meaning: str, listed: Items, node: ir.Call) -> None:
    """A check of each tensor in a list, against the first."""
    found = [cell.value for cell in listed.cells.values() if isinstance(cell.value, Tensor)]
    for tensor in found:
        _apply(m, meaning, tensor, [Argument(node, found[0])] if meaning != "check_dense" else [], node)


def function(m: Machine, meaning: str, args: list[Argument], node: ir.Call) -> Place | None:
    """A free function, whose first tensor argument takes the place of `this`."""
    first = args[0].value if args else None
    if meaning in ("new", "new_strided", "new_1d"):
        return _new(m, _counted_up(m, args) if meaning == "new_1d" else _requested(m, args), meaning != "new_strided")
    if meaning == "element_size" and not isinstance(first, Tensor):
        return Int(terms.estimate(terms.const(_BYTE_STRIDE), 1), UINT64)
    if meaning in ("set_output", "output"):
        slot = (first.term.constant if isinstance(first, Int) else 0) or 0
        if meaning == "set_output":
            m.outputs[slot] = _new(m, _requested(m, args[1:]))
        return m.outputs.get(slot)
    if meaning.startswith("check") and args and isinstance(listed := args[-1].value, Items) and len(args) == 2:
        _check_all(m, meaning, listed, node)
    position = next((i for i, argument in enumerate(args) if isinstance(argument.value, Tensor)), None)
    if position is None and isinstance(first, Unknown) and not meaning.startswith("check"):
        return _apply(m, meaning, inputs.as_tensor(m, first), args[1:], node)
    if position is None:
        return None
    return _apply(m, meaning, inputs.as_tensor(m, args[position].value), args[position + 1 :], node)
