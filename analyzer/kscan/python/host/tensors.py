"""The attributes and methods of a torch tensor, and torch's functions."""

from __future__ import annotations

from msgspec.structs import replace

from kscan.python.host import sequences, views
from kscan.python.machine import convert, dtypes
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import (
    NONE,
    Arguments,
    Dims,
    Dtype,
    Either,
    Free,
    Library,
    Method,
    Number,
    Row,
    Tensor,
    boolean,
    exact,
)
from kscan.symbolic import inputs, shapes, terms
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Cell, Shape, Value

_LONG = dtypes.CODES["int64"]
_LAST = terms.const(-1)
_FACTORIES = frozenset({"empty", "zeros", "ones", "full", "rand", "randn", "empty_strided"})


def _measured(m: Machine, tensor: Tensor) -> Shape:
    shape = convert.shape_of(m, tensor)
    if shape.dims and isinstance(first := shape.dims[0], terms.Symbol):
        first.measured = True
    return shape


def attribute(m: Machine, tensor: Tensor, name: str) -> Value:
    match name:
        case "shape":
            shape = _measured(m, tensor)
            return Dims(shape, terms.ZERO, shape.rank, tensor)
        case "dtype":
            return Dtype(convert.dtype_of(m, tensor))
        case "ndim":
            return exact(convert.shape_of(m, tensor).rank)
        case "T" | "mT":
            convert.shape_of(m, tensor, 2 if name == "T" else None)
            return views.transposed(m, tensor, terms.const(-2), _LAST)
        case "data" | "grad":
            return tensor
        case "itemsize" | "nbytes":
            return _measure(m, tensor, name, Arguments([])) or Free()
        case "device" | "requires_grad" | "is_cuda":
            return tensor.members.setdefault(name, Free(f"{tensor.name}.{name}"))
    return Method(tensor, name)


def _term(m: Machine, value: Value | None, default: Term = terms.ZERO) -> Term:
    return default if value is None or value is NONE else convert.number(m, value).term


def _stride(m: Machine, tensor: Tensor, axis: Term) -> Term:
    _measured(m, tensor)
    return sequences.stride(m, tensor, axis)


def _measure(m: Machine, tensor: Tensor, name: str, args: Arguments) -> Value | None:
    axis = args.get(0, "dim")
    match name:
        case "size":
            sizes = attribute(m, tensor, "shape")
            return sizes if axis is None else sequences.item(m, sizes, _term(m, axis))
        case "stride" if axis is None:
            return Dims(convert.strides_of(m, tensor), terms.ZERO, _measured(m, tensor).rank, tensor, True)
        case "stride":
            return exact(_stride(m, tensor, _term(m, axis)))
        case "dim" | "ndimension":
            return attribute(m, tensor, "ndim")
        case "numel" | "nelement" | "nbytes":
            views.count_elements(shape := convert.shape_of(m, tensor))
            return exact(terms.mul(shape.numel, _item_size(m, tensor) if name == "nbytes" else terms.ONE))
        case "element_size" | "itemsize":
            return exact(_item_size(m, tensor))
        case "is_contiguous":
            return boolean(m.unknown_truth() if tensor.strides else convert.is_dense(m, tensor))
        case "item":
            return convert.number(m, tensor)
        case "tolist":
            return Free(f"{tensor.name}.tolist()", "loaded")
    return None


def item_size(m: Machine, code: Term) -> Term:
    size = terms.const(dtypes.type_of(code).byte_size())
    return size if code.op == "const" else m.guess(size)


def _item_size(m: Machine, tensor: Tensor) -> Term:
    return item_size(m, convert.dtype_of(m, tensor))


def _is_dtype(value: Value) -> bool:
    if isinstance(value, Either):
        return _is_dtype(value.then) or _is_dtype(value.otherwise)
    return isinstance(value, Dtype) or (isinstance(value, Free | Library) and "type" in value.name)


def _view(m: Machine, tensor: Tensor, name: str, args: Arguments) -> Value | None:
    first, given = args.get(0, "dim", "start_dim", "dim0"), args.positional
    match name:
        case "view" if len(given) == 1 and _is_dtype(given[0]) and (code := convert.dtype(m, first)):
            return replace(tensor, dtype=Cell(Dtype(code)), base=tensor.base or tensor)
        case "view" | "reshape":
            return views.viewed(m, tensor, given or list(args.keywords.values()))
        case "view_as" | "reshape_as" if first:
            return views.reshaped(tensor, convert.shape_of(m, convert.tensor(m, first)))
        case "flatten" | "ravel":
            return views.flattened(m, tensor, _term(m, first), _term(m, args.get(1, "end_dim"), _LAST))
        case "t":
            return attribute(m, tensor, "T")
        case "transpose" | "swapaxes":
            return views.transposed(m, tensor, _term(m, first), _term(m, args.get(1, "dim1")))
        case "permute" | "expand" | "broadcast_to" if shape := sequences.as_shape(m, given):
            return (views.permuted if name == "permute" else views.expanded)(m, tensor, shape)
        case "expand_as" if first:
            return views.expanded(m, tensor, convert.shape_of(m, convert.tensor(m, first)))
        case "unsqueeze":
            return views.unsqueezed(m, tensor, _term(m, first))
        case "squeeze" | "select" if first:
            return views.selected(m, tensor, _term(m, first))
        case "narrow":
            return views.narrowed(m, tensor, _term(m, first), _term(m, args.get(2, "length")))
        case "chunk" if (count := _term(m, args.get(0, "chunks")).constant) and count <= sequences.MOST_UNROLLED:
            axis = _term(m, args.get(1, "dim"))
            extent = shapes.extent(convert.shape_of(m, tensor), views.axis_of(m, tensor, axis))
            return Row((views.narrowed(m, tensor, axis, terms.ceil_div(extent, terms.const(count))),) * count)
        case "split" if first and (lengths := sequences.listed(m, first)):
            axis = _term(m, args.get(1, "dim"))
            return Row(tuple(views.narrowed(m, tensor, axis, _term(m, length)) for length in lengths))
    return None


def _asked_dtype(m: Machine, args: Arguments) -> Cell | None:
    code = convert.dtype(m, args.keywords.get("dtype"))
    return Cell(Dtype(code)) if code else None


def like(tensor: Tensor, dtype: Cell | None = None) -> Tensor:
    """A new one of the same shape."""
    return Tensor(tensor.name, tensor.shape, dtype or tensor.dtype, tensor.kind, dense=terms.TRUE)


def combined(m: Machine, a: Value, b: Value) -> Tensor:
    """By an operator. One of the two is a tensor, and the result is most often shaped like that."""
    first = convert.tensor(m, a if convert.is_tensor(a) else b)
    if convert.is_tensor(a) and convert.is_tensor(b) and convert.tensor(m, b).shape is not first.shape:
        return replace(like(first, Cell(None)), shape=Cell(shapes.guessed(convert.shape_of(m, first))))
    return like(first)


def _take_as_rows(m: Machine, count: Term) -> None:
    """What code that was not read makes of other sizes, as by padding them, is a size if it is a tensor's first."""
    for option in count.args[1:] if count.op == "select" else ():
        _take_as_rows(m, option)
    if isinstance(count, terms.Symbol) and count.kind == "opaque" and count.derived_from:
        m.seen.results |= count.mask
        inputs.take_as_size(m, count)


def _allocated(m: Machine, name: str, args: Arguments, dtype: Cell) -> Tensor:
    sizes = args.positional[:1] if name in ("full", "empty_strided") else args.positional
    shape = sequences.as_shape(m, sizes or [args.keywords.get("size", NONE)])
    if shape is not None and len(shape.dims) == 1:
        shapes.mark_total(shape.dims[0])
    for rows in shape.dims[:1] if shape else ():
        _take_as_rows(m, rows)
    dense = None if name == "empty_strided" else terms.TRUE
    return Tensor("", Cell(shape), _asked_dtype(m, args) or dtype, dense=dense)


def _reduced(m: Machine, tensor: Tensor, args: Arguments, dtype: Cell) -> Tensor:
    axis = args.get(0, "dim", "axis")
    if axis is None or isinstance(axis, Row) or convert.is_tensor(axis):
        return Tensor("", Cell(None), dtype)
    shape, position = convert.shape_of(m, tensor), views.axis_of(m, tensor, _term(m, axis))
    if "keepdim" in args.keywords:
        return Tensor("", Cell(shapes.narrowed(shape, position, terms.ONE)), dtype)
    return Tensor("", Cell(shapes.without_axis(shape, position, None)), dtype)


def _computed(m: Machine, tensor: Tensor, name: str, args: Arguments) -> Value:
    asked, long = _asked_dtype(m, args), Cell(Dtype(_LONG))
    if name in ("to", "type", "type_as"):
        other = next((convert.tensor(m, value) for value in args.positional if convert.is_tensor(value)), None)
        code = next(filter(None, (convert.dtype(m, value) for value in args.positional)), None)
        return like(tensor, asked or (other.dtype if other else Cell(Dtype(code)) if code else None))
    if name in dtypes.CODES:
        return like(tensor, Cell(Dtype(dtypes.CODES[name])))
    if name.endswith("_"):
        return tensor
    if name.removeprefix("new_") in _FACTORIES:
        return _allocated(m, name.removeprefix("new_"), args, tensor.dtype)
    if m.models.is_a("keep_the_shape", name):
        return like(tensor, asked)
    if name in ("cumsum", "sum") and not asked:  # of integers, these give int64
        asked = tensor.dtype if dtypes.is_real(convert.dtype_of(m, tensor)) else long
    match name:
        case "cumsum" | "argsort":
            return like(tensor, asked or long)
        case "sort":
            return Row((like(tensor), like(tensor, long)))
        case "topk":
            shape = convert.shape_of(m, tensor)
            axis = views.axis_of(m, tensor, _term(m, args.get(1, "dim"), _LAST))
            best = Cell(shapes.narrowed(shape, axis, _term(m, args.get(0, "k"))))
            return Row((Tensor("", best, tensor.dtype), Tensor("", best, long)))
        case "sum" | "mean" | "amax" | "amin" | "logsumexp" | "argmax" | "argmin":
            return _reduced(m, tensor, args, long if name.startswith("arg") else asked or tensor.dtype)
    if m.models.is_a("give_indices", name):
        return Tensor("", Cell(None), Cell(None) if "out_int32" in args.keywords else long)
    return Free(f"{tensor.name}.{name}()" if tensor.name else "")


def method(m: Machine, tensor: Tensor, name: str, args: Arguments) -> Value:
    return _measure(m, tensor, name, args) or _view(m, tensor, name, args) or _computed(m, tensor, name, args)


def function(m: Machine, name: str, args: Arguments) -> Value | None:
    """`torch.name(...)`."""
    first = args.get(0, "input")
    if name in _FACTORIES:
        whole = name == "full" and isinstance(args.get(1, "fill_value"), Number)
        return _allocated(m, name, args, Cell(Dtype(_LONG if whole else dtypes.CODES["float32"])))
    if first is None:
        return None
    if name == "arange":
        start, stop = (exact(0), first) if len(args.positional) < 2 else args.positional[:2]
        count = terms.ceil_div(terms.sub(_term(m, stop), _term(m, start)), _term(m, args.get(2, "step"), terms.ONE))
        return Tensor("", Cell(Shape(terms.ONE, (count,))), _asked_dtype(m, args) or Cell(Dtype(_LONG)))
    if name == "Size":
        return first
    if name in ("tensor", "as_tensor", "randint", "cat", "stack"):
        items = sequences.listed(m, first) if name in ("cat", "stack") else None
        dtype = convert.tensor(m, items[0]).dtype if items else Cell(Dtype(_LONG) if name == "randint" else None)
        return Tensor("", Cell(None), _asked_dtype(m, args) or dtype)
    if convert.is_tensor(first) or name.endswith("_like") or m.models.is_a("tensor_members", name):
        return method(m, convert.tensor(m, first), name, Arguments(args.positional[1:], args.keywords))
    return None
