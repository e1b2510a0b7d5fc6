"""Take a value as what the code uses it as: a number, a truth value, a dtype or a tensor."""

from __future__ import annotations

from collections.abc import Callable

from kscan.python.machine import conventions, dtypes
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import (
    NONE,
    Constant,
    Dims,
    Dtype,
    Either,
    Float,
    Free,
    Library,
    Number,
    Row,
    Table,
    Tensor,
    exact,
    join,
)
from kscan.symbolic import inputs, terms
from kscan.symbolic.integers import INT64
from kscan.symbolic.merge import merge
from kscan.symbolic.state import OPAQUE_DEFAULT
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Cell, Shape, Value

LARGEST_TILE = 1 << 20
_USUAL_INDEX = (1 << 23) - 1  # of tokens, rows or pages
_LARGEST_SETTING = 4096
_PROCESSORS = 132


def decided(m: Machine, value: Value) -> Value:
    """Without the alternatives that the path rules out."""
    while isinstance(value, Either) and (taken := m.path.decides(value.condition)) is not None:
        value = value.then if taken else value.otherwise
    return value


def present(m: Machine, value: Value) -> Value:
    """A value that is used is not None."""
    value = decided(m, value)
    if isinstance(value, Either):
        then, otherwise = present(m, value.then), present(m, value.otherwise)
        return otherwise if then is NONE else then if otherwise is NONE else join(value.condition, then, otherwise)
    return value


def each(m: Machine, value: Value, function: Callable[[Value], Value]) -> Value:
    """Apply a function to each of the alternatives."""
    value = present(m, value)
    if not isinstance(value, Either):
        return function(value)
    m.step()
    return m.fork(value.condition, lambda: each(m, value.then, function), lambda: each(m, value.otherwise, function))


def test(m: Machine, value: Value, function: Callable[[Value], Term]) -> Term:
    value = decided(m, value)
    if not isinstance(value, Either):
        return function(value)
    m.step()
    return terms.select(value.condition, test(m, value.then, function), test(m, value.otherwise, function))


def is_none(m: Machine, value: Value) -> Term:
    def one(value: Value) -> Term:
        if isinstance(value, Free) and value.optional:
            return terms.negate(m.flag(f"{value.name} is not None", (value, None), default=value.is_required))
        return terms.const(int(value is NONE))

    return test(m, value, one)


def truth(m: Machine, value: Value) -> Term:
    def one(value: Value) -> Term:
        match value:
            case Number():
                return terms.truth(value.term)
            case Constant():
                return terms.const(int(bool(value.value)))
            case Row():
                return terms.const(int(bool(value.items)))
            case Table(rest=None):
                return terms.const(int(bool(value.entries)))
            case Free(number=Number() as number):
                return terms.both(terms.negate(is_none(m, value)), terms.truth(number.term))
            case Free():
                flag = m.flag(value.name, value, default=value.default is not False and not value.optional)
                flag.derived_from = value.derived_from
                return flag
            case Library():
                return m.flag(value.name, value.name)
            case Float() | Tensor() | Table():
                return m.unknown_truth()
        return terms.TRUE

    return test(m, value, one)


def loaded(m: Machine, name: str) -> Term:
    """An integer that is read from a tensor."""
    symbol = m.symbol(name, "loaded", -1, terms.HUGE, 1)
    symbol.usual = _USUAL_INDEX
    return symbol


def _setting(m: Machine, name: str, usual: int) -> Term:
    symbol = m.symbol(name, "setting", 1, terms.HUGE, usual)
    symbol.usual = max(usual, _LARGEST_SETTING)
    return symbol


def _made_up(m: Machine, value: Free) -> Term:
    name, default = value.name, value.default
    last = name.rpartition(".")[2].removesuffix("()")
    if isinstance(default, bool):
        return truth(m, value)
    if isinstance(default, int) and default < 0:  # an axis from the end, or a sentinel
        return terms.const(default) if m.models.is_a("axis_names", last) else m.guess(terms.const(default))
    if m.models.is_a("processor_counts", last.lower()):
        return m.symbol(name, "setting", 1, 1024, _PROCESSORS)
    if isinstance(default, int) and default > 1:
        return _setting(m, name, default)
    if m.models.is_a("tile_sizes", last):
        return _setting(m, name, OPAQUE_DEFAULT)
    if value.kind == "loaded":
        return loaded(m, name)
    is_size = value.kind == "opaque" and (m.models.is_a("python_sizes", last) or m.models.gives_a_size(last))
    made = inputs.integer(m, name, INT64, "external" if is_size else value.kind, value.derived_from)
    symbol = (inputs.may_be_size(m, made) if name else made).term
    if isinstance(symbol, terms.Symbol):
        symbol.usual = min(symbol.usual, conventions.most(m, last) or terms.HUGE)
    return symbol


def number(m: Machine, value: Value) -> Number:
    if isinstance(value, Number):
        return value
    match value := present(m, value):
        case Number():
            return value
        case Either():
            m.step()
            joined = join(value.condition, number(m, value.then), number(m, value.otherwise))
            assert isinstance(joined, Number)
            return joined
        case Free():
            value.number = value.number or exact(_made_up(m, value))
            return value.number
        case Float(ratio=(dividend, divisor)):
            return exact(terms.binary("/", dividend, divisor))
        case Tensor():
            return number(m, value.members.setdefault("item", Free(f"{value.name or 'tensor'}.item()", "loaded")))
        case Library():
            return number(m, m.globals.setdefault(value.name, Free(value.name)))
    return number(m, Free())


def dtype(m: Machine, value: Value | None) -> Term | None:
    match value := present(m, value or NONE):
        case Dtype():
            return value.code
        case Either():
            then, otherwise = dtype(m, value.then), dtype(m, value.otherwise)
            return terms.select(value.condition, then, otherwise) if then and otherwise else then or otherwise
        case Library():
            return dtype(m, m.globals.setdefault(value.name, Free(value.name)))
        case Free(tensor=None) if "device" not in value.name.lower():
            return dtype(m, value.members.setdefault(Dtype, Cell(Dtype(_some_dtype(m, value.name)))).value)
    return None


def _some_dtype(m: Machine, name: str) -> Term:
    symbol = m.symbol(name, "flag", 0, len(dtypes.TYPES) - 1, 0)
    m.seen.open_dtypes |= symbol.mask
    return symbol


def is_dense(m: Machine, tensor: Tensor) -> Term:
    """Of the memory that it views."""
    owner = tensor.base or tensor
    owner.dense = owner.dense or m.flag(f"{owner.name}.is_contiguous()")
    return owner.dense


def dtype_of(m: Machine, tensor: Tensor) -> Term:
    if not isinstance(tensor.dtype.value, Dtype):
        tensor.dtype.value = Dtype(_some_dtype(m, f"{tensor.name or 'tensor'}.dtype"))
    return tensor.dtype.value.code


def shape_of(m: Machine, tensor: Tensor, rank: int | None = None) -> Shape:
    """`rank` is what the code takes it to have."""
    shape = tensor.shape.value
    if not isinstance(shape, Shape):
        shape = tensor.shape.value = inputs.free_tensor(m, tensor.name).shape.value
        assert isinstance(shape, Shape)
        m.seen.external |= 0 if tensor.kind == "scalar" else shape.numel.mask
    if rank is not None and shape.rank.constant is None and shape.rank.low <= rank <= len(shape.dims):
        m.assume(terms.equal(shape.rank, terms.const(rank)))
        shape = Shape(terms.const(rank), shape.dims[:rank], shape.total)
        m.write(tensor.shape, shape)
        conventions.limit_innermost(m, shape)
    return shape


def new_tensor(shape: Shape | None = None, code: Term | None = None, name: str = "") -> Tensor:
    return Tensor(name, Cell(shape), Cell(Dtype(code) if code else None))


def tensor(m: Machine, value: Value) -> Tensor:
    match value := present(m, value):
        case Tensor():
            return value
        case Free():
            value.tensor = value.tensor or Tensor(value.name, Cell(None), Cell(None), value.kind)
            return value.tensor
        case Either():
            m.step()
            return _one_tensor(m, value.condition, tensor(m, value.then), tensor(m, value.otherwise))
    return new_tensor()


def _one_tensor(m: Machine, condition: Term, a: Tensor, b: Tensor) -> Tensor:
    if a is b:
        return a
    same_shape, same_dtype = a.shape is b.shape, a.dtype is b.dtype
    shape = a.shape if same_shape else Cell(merge(condition, shape_of(m, a), shape_of(m, b)))
    code = a.dtype if same_dtype else Cell(Dtype(terms.select(condition, dtype_of(m, a), dtype_of(m, b))))
    joined = Tensor(
        a.name or b.name, shape, code, a.kind, dense=terms.select(condition, is_dense(m, a), is_dense(m, b))
    )
    if a.strides or b.strides:
        strides = merge(condition, strides_of(m, a), strides_of(m, b))
        assert isinstance(strides, Shape)
        joined.strides, joined.base = strides, _one_tensor(m, condition, a.base or a, b.base or b)
    return joined


def strides_of(m: Machine, tensor: Tensor) -> Shape:
    """In the form of a shape, so that a view rearranges both alike."""
    shape = shape_of(m, tensor)
    if tensor.strides:
        return Shape(shape.rank, tensor.strides.dims[: len(shape.dims)])
    axes = range(len(shape.dims))
    return Shape(shape.rank, tuple(terms.extents(terms.const(axis + 1), shape.rank, shape.dims) for axis in axes))


def is_tensor(value: Value) -> bool:
    """As far as is known."""
    if isinstance(value, Either):
        return is_tensor(value.then) or is_tensor(value.otherwise)
    return isinstance(value, Tensor) or (isinstance(value, Free) and value.tensor is not None)


def size_mask(value: Value) -> int:
    """The symbols that a function could learn about from this argument."""
    match value:
        case Number():
            return value.term.mask
        case Tensor(shape=Cell(value=Shape() as shape)) | Dims(shape=shape):
            return shape.numel.mask
        case Free():
            inner = value.tensor or value.number
            return size_mask(inner) if inner else value.derived_from
    return 0
