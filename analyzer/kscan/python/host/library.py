"""The functions from outside the tree that the host calls."""

from __future__ import annotations

from functools import reduce
from operator import or_

from msgspec.structs import replace

from kscan.python.host import numbers, sequences, tensors
from kscan.python.machine import convert, dtypes
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import (
    FLOAT,
    NONE,
    Arguments,
    Constant,
    Dims,
    Float,
    Free,
    Library,
    Number,
    Range,
    Routine,
    Row,
    Table,
    Tensor,
    Tuner,
    boolean,
    exact,
)
from kscan.symbolic import terms
from kscan.symbolic.values import Value


def unknown(m: Machine, name: str, args: Arguments) -> Value:
    """What takes a kernel and is not understood most likely wraps it."""
    given = [*args.positional, *args.keywords.values()]
    if given and isinstance(first := given[0], Routine) and m.index.is_jit(first.function):
        return first
    blind = m.models.is_a("blind_to_size", name)
    return Free(
        name and f"{name}()", optional=True, derived_from=0 if blind else reduce(or_, map(convert.size_mask, given), 0)
    )


def range_of(m: Machine, args: Arguments, static: bool = False) -> Range:
    given = [convert.number(m, value) for value in args.positional[:3]]
    start, stop, *step = given if len(given) > 1 else (exact(0), *(given or [convert.number(m, Free())]))
    return Range(start, stop, step[0] if step else convert.number(m, args.keywords.get("step", exact(1))), static)


def _of_numbers(m: Machine, name: str, args: Arguments) -> Value | None:
    given = args.positional
    if name in ("min", "max", "sum") and len(given) == 1:
        given = list(sequences.listed(m, given[0]) or ())
    if not given:
        return None
    if name in ("min", "max", "sum", "abs") and any(isinstance(value, Float) for value in given):
        return FLOAT
    match name:
        case "min" | "max" | "sum":
            op = "+" if name == "sum" else name
            return exact(reduce(lambda a, b: terms.binary(op, a, b), (convert.number(m, v).term for v in given)))
        case "int" | "floor" | "round" | "index":
            return convert.number(m, given[0])
        case "abs":
            term = convert.number(m, given[0]).term
            return exact(terms.binary("max", term, terms.sub(terms.ZERO, term)))
        case "ceil":
            return numbers.rounded_up(m, given[0])
        case "prod":
            return exact(sequences.product(m, given[0]))
        case "next_power_of_2":
            return exact(terms.power_of_two_above(convert.number(m, given[0]).term))
        case "float":
            return numbers.real(m, "*", given[0], exact(1)) if isinstance(given[0], Number) else FLOAT
        case "sqrt" | "isqrt" if isinstance(given[0], Number):
            half = terms.binary("/", terms.binary("bits", given[0].term, terms.ZERO), terms.const(2))
            return exact(m.guess(terms.binary("<<", terms.ONE, half)))
        case "log2":
            bits = terms.binary("bits", terms.sub(convert.number(m, given[0]).term, terms.ONE), terms.ZERO)
            return Float((bits if bits.op == "const" else terms.up_to(bits), terms.ONE))
    if len(given) == 2 and (name == "divmod" or m.models.is_a("ceil_divisions", name.replace("_", "").lower())):
        a, b = (convert.number(m, value).term for value in given)
        return (
            Row(tuple(exact(terms.binary(op, a, b)) for op in "/%"))
            if name == "divmod"
            else exact(terms.ceil_div(a, b))
        )
    return None


def _is_instance(m: Machine, value: Value, kind: Value) -> Value:
    known = {Tensor: "Tensor", Number: "int", Row: "tuple list", Dims: "tuple Size", Table: "dict"}
    names = [each.name.rpartition(".")[2] for each in sequences.listed(m, kind) or [kind] if isinstance(each, Library)]

    is_plain = any(name in kinds.split() for name in names for kinds in known.values())

    def one(value: Value) -> terms.Term:
        if type(value) in known and names:
            return terms.const(int(any(name in known[type(value)].split() for name in names)))
        return terms.both(terms.negate(convert.is_none(m, value)), m.flag("", (value, *names), default=is_plain))

    return boolean(convert.test(m, value, one))


def _of_sequences(m: Machine, name: str, args: Arguments) -> Value | None:
    first = args.get(0)
    if name == "dict":
        base = first if isinstance(first, Table) else Table({}, Free() if first else None)
        return Table(base.entries | args.keywords, base.rest or args.more)
    if first is None:
        return Row(()) if name in ("list", "tuple") else None
    if name == "len":
        return exact(sequences.length(m, first))
    if name in ("tuple", "list") and isinstance(first, Dims | Free):
        return first
    if name not in ("tuple", "list", "set", "sorted", "reversed", "enumerate", "zip", "all", "any", "product"):
        return None
    lists = [items for value in args.positional if (items := sequences.listed(m, value)) is not None]
    if len(lists) < len(args.positional):
        return None
    match name:
        case "enumerate":
            return Row(tuple(Row((exact(at), item)) for at, item in enumerate(lists[0])))
        case "zip":
            return Row(tuple(map(Row, zip(*lists, strict=False))))
        case "product":  # each value of each list once, which is all that a range of settings needs
            count = max(map(len, lists)) if all(lists) else 0
            return Row(tuple(Row(tuple(items[at % len(items)] for items in lists)) for at in range(count)))
        case "all" | "any":
            truths = (convert.truth(m, item) for item in lists[0])
            return boolean(
                reduce(terms.both if name == "all" else terms.either, truths, terms.const(int(name == "all")))
            )
    return Row(lists[0][::-1] if name == "reversed" else lists[0])


def _of_triton(m: Machine, name: str, args: Arguments) -> Value | None:
    first = args.get(0, "configs", "values", "kwargs")
    match name:
        case "Config":
            return first
        case "heuristics":
            return Tuner(heuristics=first)
        case "autotune":
            return Tuner(first or Free())
        case "constexpr" | "from_tensor" | "TensorDescriptor":
            return first
    return None


def _multiplies(m: Machine, function: Value) -> bool:
    if isinstance(function, Routine):
        product = m.call(function, Arguments([exact(3), exact(5)]), None)
        return isinstance(product, Number) and product.term.constant == 15
    return isinstance(function, Library) and function.name == "operator.mul"


def call(m: Machine, full_name: str, args: Arguments) -> Value:
    package, _, name = full_name.rpartition(".")
    first = args.get(0)
    if package.startswith("torch") and (result := tensors.function(m, name, args)):
        return result
    match full_name, first:
        case "range", _:
            return range_of(m, args)
        case "bool", Value():
            return boolean(convert.truth(m, first))
        case "isinstance", Value() if len(args.positional) == 2:
            return _is_instance(m, first, args.positional[1])
        case "functools.partial", Routine():
            return replace(first, bound=(*first.bound, *args.positional[1:]), keywords=first.keywords | args.keywords)
        case "torch.iinfo", Value() if (code := convert.dtype(m, first)) and code.op == "const":
            return Table({key: exact(getattr(dtypes.type_of(code), f"{key}imum", 0)) for key in ("min", "max")})
        case "functools.reduce", Value() if len(args.positional) > 1 and _multiplies(m, first):
            start = convert.number(m, args.get(2) or exact(1))
            return exact(terms.mul(start.term, sequences.product(m, args.positional[1])))
        case "typing.cast", _:
            return args.get(1) or Free()
        case "copy.copy" | "copy.deepcopy", Value():
            return first
    return (
        _of_numbers(m, name, args)
        or _of_sequences(m, name, args)
        or _of_triton(m, name, args)
        or unknown(m, name, args)
    )


def table_method(m: Machine, table: Table, name: str, args: Arguments) -> Value:
    key = args.get(0)
    if name in ("get", "pop") and isinstance(key, Constant):
        return entry(table, str(key.value), args.get(1) or NONE)
    if name == "copy":
        return table
    if name in ("keys", "values", "items") and table.rest is None:
        pairs = [(Constant(key), value) for key, value in table.entries.items()]
        return Row(tuple(Row(pair) if name == "items" else pair[name == "values"] for pair in pairs))
    return Free()


def entry(table: Table, key: str, default: Value | None = None) -> Value:
    if key in table.entries:
        return table.entries[key]
    return sequences.member(table.rest, key, key) if table.rest else default or Free(key)
