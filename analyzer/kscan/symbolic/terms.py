"""Symbolic integers: a graph of operators over symbols, with unbounded arithmetic.

Equal expressions are the same object, so a guard on `row < rows` also bounds every other copy of
`row`. Products are not multiplied out, since that would lose the very subterms that guards name.

A term is *uniform* if the input decides it, and *varying* if it also depends on a thread or an
iteration. The solver gives a uniform term a number, and a varying term an interval.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Literal

from kscan.symbolic.intervals import EXACT, OVER, hull

MAX_RANK = 6
HUGE = 2**62
ESTIMATED = 1  # the bit of a mask that no symbol has: an estimate is part of the term
_VAST = HUGE**2  # where intervals stop growing

# extent: one dimension of a tensor.  scalar: an argument, field or -D macro.  total: a whole length.
# external: a size whose origin is not known.
# loaded: read from device memory.  opaque: the result of something that was not understood.
# setting: a template argument or launch shape that the tree leaves open.  flag: a truth value.
SymbolKind = Literal["extent", "scalar", "total", "loaded", "external", "opaque", "setting", "flag", "rank"]
GROWING = frozenset({"extent", "scalar", "total", "loaded", "external"})


class Term:
    __slots__ = ("args", "built", "default", "height", "high", "is_extent", "low", "mask", "op", "stated", "varying")

    def __init__(self, op: str, args: tuple[Term, ...], low: int, high: int, mask: int, varying: bool) -> None:
        self.op = op
        self.args = args
        self.low = self.default = low  # a leaf has its default, unless an input says otherwise
        self.high = high
        self.mask = mask  # one bit for each symbol that the term depends on
        self.varying = varying
        self.height: int = 1 + max([arg.height for arg in args]) if args else 0
        self.stated = False  # some path holds it, or its opposite, as a fact
        self.is_extent = False  # some tensor is made with it as one
        self.built: dict[tuple[object, ...], Term] | None = None

    @property
    def constant(self) -> int | None:
        return self.low if self.op == "const" else None

    def __repr__(self) -> str:
        return str(self.low) if self.op == "const" else f"({self.op} {' '.join(map(repr, self.args))})"


class Symbol(Term):
    __slots__ = ("counted", "derived_from", "kind", "measured", "name", "usual")

    def __init__(self, number: int, name: str, kind: SymbolKind, low: int, high: int, default: int) -> None:
        super().__init__("symbol", (), low, high, 1 << number, False)
        self.name = name
        self.kind = kind
        self.default = default
        self.usual = high  # the largest value that convention allows
        self.counted = False  # the first extent of a tensor whose elements the code counts
        self.measured = False  # and whose sizes it also reads one by one
        self.derived_from = 0  # for an opaque result: the mask of the sizes that went into it

    def __repr__(self) -> str:
        return self.name


ZERO, ONE = (Term("const", (), value, value, 0, False) for value in (0, 1))
FALSE, TRUE = ZERO, ONE


@lru_cache(maxsize=1 << 16)
def const(value: int) -> Term:
    return ZERO if value == 0 else ONE if value == 1 else Term("const", (), value, value, 0, False)


def below(count: Term) -> Term:
    """A new thread or iteration number, from 0 to `count - 1`."""
    if count.high <= 1:
        return ZERO
    return Term("below", (count,), 0, count.high - 1, count.mask, True)


def estimate(likely: Term, low: int = -HUGE, high: int = HUGE) -> Term:
    """A new value that is only guessed. The search takes it to be `likely`; a proof knows only its range."""
    return Term(
        "estimate", (likely,), min(low, likely.low), max(high, likely.high), likely.mask | ESTIMATED, likely.varying
    )


def up_to(most: Term, low: int = 0) -> Term:
    """A value that is `most` at best."""
    return binary("min", estimate(most, low), most)


def _table(args: tuple[Term, ...]) -> dict[tuple[object, ...], Term]:
    """It hangs on an operand, so that it dies with the evaluation that made it."""
    for owner in args:
        if owner.op != "const":
            break
    if owner.built is None:
        owner.built = {}
    return owner.built


def _intern(op: str, args: tuple[Term, ...], low: int, high: int) -> Term:
    if low == high:
        return const(low)
    table, key = _table(args), (op, args)
    term = table.get(key)
    if term is None:
        mask, varying = 0, False
        for arg in args:
            mask |= arg.mask
            varying |= arg.varying
        term = table[key] = Term(
            op, args, low if low > -_VAST else -_VAST, high if high < _VAST else _VAST, mask, varying
        )
    return term


def binary(op: str, a: Term, b: Term) -> Term:
    owner = b if a.op == "const" else a
    if owner.op == "const":
        return const(max(-_VAST, min(EXACT[op](a.low, b.low), _VAST)))
    if owner.built is not None and (known := owner.built.get((op, (a, b)))):
        return known
    simplify = _SIMPLIFY.get(op)
    simpler = simplify(a, b) if simplify else None
    if simpler is not None:
        return simpler
    if op in ("+", "*", "==") and (a.op == "const" or (a.mask < b.mask and b.op != "const")):
        a, b = b, a
    low, high = OVER[op]((a.low, a.high), (b.low, b.high))
    return _intern(op, (a, b), low, high)


def add(a: Term, b: Term) -> Term:
    return binary("+", a, b)


def sub(a: Term, b: Term) -> Term:
    return binary("-", a, b)


def mul(a: Term, b: Term) -> Term:
    return binary("*", a, b)


def ceil_div(a: Term, b: Term) -> Term:
    return binary("/", add(a, sub(b, ONE)), b)


def power_of_two_above(a: Term) -> Term:
    return binary("<<", ONE, binary("bits", sub(a, ONE), ZERO))


def less(a: Term, b: Term) -> Term:
    return binary("<", a, b)


def at_most(a: Term, b: Term) -> Term:
    return negate(less(b, a))


def equal(a: Term, b: Term) -> Term:
    return binary("==", a, b)


def negate(condition: Term) -> Term:
    if condition.op == "const":
        return const(int(not condition.low))
    return condition.args[0] if condition.op == "not" else _intern("not", (condition,), 0, 1)


def truth(term: Term) -> Term:
    return term if term.low >= 0 and term.high <= 1 else negate(equal(term, ZERO))


def both(a: Term, b: Term) -> Term:
    return binary("and", a, b)


def either(a: Term, b: Term) -> Term:
    return binary("or", a, b)


def apply(op: str, a: Term, b: Term) -> Term:
    """A C operator, comparisons and logic included."""
    match op:
        case "&&":
            return both(truth(a), truth(b))
        case "||":
            return either(truth(a), truth(b))
        case "!=":
            return negate(equal(a, b))
        case ">":
            return less(b, a)
        case "<=":
            return at_most(a, b)
        case ">=":
            return at_most(b, a)
    return binary(op, a, b)


def select(condition: Term, a: Term, b: Term) -> Term:
    if a is b or condition.op == "const":
        return a if condition.low else b
    if condition.op == "not":
        return select(condition.args[0], b, a)
    if condition.op == "<":
        if condition.args == (a, b):
            return binary("min", a, b)
        if condition.args == (b, a):
            return binary("max", a, b)
    if _are_truths(a, b):
        return either(both(condition, a), both(negate(condition), b))
    return _intern("select", (condition, a, b), *hull((a.low, a.high), (b.low, b.high)))


def extents(start: Term, stop: Term, dims: tuple[Term, ...]) -> Term:
    """The product of `dims[start:stop]`: a size, a stride or an element count."""
    if start.op == "const" and stop.op == "const":
        product = ONE
        for dim in dims[max(start.low, 0) : max(stop.low, 0)]:
            product = mul(product, dim)
        return product
    if start.op == "const" and start.low > 0:  # so that a stride is seen not to depend on the outer extents
        dims = (ONE,) * min(start.low, len(dims)) + dims[start.low :]
    return _intern("extents", (start, stop, *dims), min([1, *[dim.low for dim in dims]]), HUGE)


def pick(index: Term, items: tuple[Term, ...]) -> Term:
    """`items[index]`, with the index clamped to the items."""
    if index.op == "const":
        return items[min(max(index.low, 0), len(items) - 1)]
    return _intern("pick", (index, *items), min([item.low for item in items]), max([item.high for item in items]))


def parts(term: Term) -> set[Term]:
    """The term and all that it is built from."""
    found, pending = {term}, [term]
    for part in pending:
        for arg in part.args:
            if arg not in found:
                found.add(arg)
                pending.append(arg)
    return found


def substitute(term: Term, old: Term, new: Term, done: dict[Term, Term] | None = None) -> Term:
    """With a varying term replaced."""
    if term.height <= old.height or not term.varying or term.op == "below" or old.mask & ~term.mask:
        return new if term is old else term
    done = {} if done is None else done
    if term not in done:
        first, *rest = [substitute(arg, old, new, done) for arg in term.args]
        if (first, *rest) == term.args and term.op != "estimate":
            done[term] = term
        elif term.op == "not":
            done[term] = negate(first)
        elif term.op == "estimate":
            done[term] = estimate(first, term.low, term.high)
        elif term.op == "select":
            done[term] = select(first, *rest)
        elif term.op == "pick":
            done[term] = pick(first, tuple(rest))
        elif term.op == "extents":
            done[term] = extents(first, rest[0], tuple(rest[1:]))
        else:
            done[term] = binary(term.op, first, *rest)
    return done[term]


def at_position(term: Term, position: Term, index: Term) -> Term:
    """`substitute`, remembered, so that an element which is read again is the same term."""
    if not term.varying:
        return term
    table, key = _table((term,)), ("at", position, index)
    if key not in table:
        table[key] = substitute(term, position, index)
    return table[key]


def factors(term: Term) -> list[Term]:
    return [*factors(term.args[0]), *factors(term.args[1])] if term.op == "*" else [term]


def _without(total: Term, part: Term, depth: int = 4) -> Term | None:
    """`total - part`, if `part` is one of its addends."""
    if total is part:
        return ZERO
    if not depth or part.mask & ~total.mask or total.op not in ("+", "-", "min"):
        return None
    left, right = total.args
    for side, other in ((left, right), (right, left))[: 1 if total.op == "-" else 2]:
        rest = _without(side, part, depth - 1)
        if rest is not None:
            return binary(total.op, rest, sub(other, part) if total.op == "min" else other)
    return None


def _simplify_add(a: Term, b: Term) -> Term | None:
    if a is ZERO or b is ZERO:
        return b if a is ZERO else a
    a, b = (b, a) if a.op == "const" else (a, b)
    if b.op == "const" and a.op == "+" and a.args[1].op == "const":
        return add(a.args[0], const(a.args[1].low + b.low))
    return None


def _simplify_sub(a: Term, b: Term) -> Term | None:
    if b.op == "const":
        return add(a, const(-b.low))
    if b.op == "*":
        for quotient, divisor in (b.args, b.args[::-1]):
            if quotient.op == "/" and quotient.args == (a, divisor):
                return binary("%", a, divisor)
    return _without(a, b)


def _simplify_mul(a: Term, b: Term) -> Term | None:
    return b if a is ONE else a if b is ONE else None


def _simplify_div(a: Term, b: Term) -> Term | None:
    if b is ONE:
        return a
    if a.op == "*" and b.low > 0 and b in a.args:
        return a.args[a.args[0] is b]
    return None


def _simplify_and(a: Term, b: Term) -> Term | None:
    if a is b or b is TRUE or a is TRUE:
        return b if a is TRUE else a
    return FALSE if _opposite(a, b) else None


def _simplify_or(a: Term, b: Term) -> Term | None:
    if a is b or b is FALSE or a is FALSE:
        return b if a is FALSE else a
    if b.op == "and" and _opposite(a, b.args[0]):
        return either(a, b.args[1])
    return TRUE if _opposite(a, b) else None


def _simplify_equal(a: Term, b: Term) -> Term | None:
    if b.op == "const" and a.low == 0 and a.high == 1 and 0 <= b.low <= 1:
        return a if b.low else negate(a)
    if a.op == "select" and b.op == "const" and a.high - a.low < 64:
        return select(a.args[0], equal(a.args[1], b), equal(a.args[2], b))
    return TRUE if a is b else None


def _are_truths(a: Term, b: Term) -> bool:
    return min(a.low, b.low) >= 0 and max(a.high, b.high) <= 1


def _opposite(a: Term, b: Term) -> bool:
    return (a.op == "not" and a.args[0] is b) or (b.op == "not" and b.args[0] is a)


_SIMPLIFY = {
    "+": _simplify_add,
    "-": _simplify_sub,
    "*": _simplify_mul,
    "/": _simplify_div,
    "and": _simplify_and,
    "or": _simplify_or,
    "&": lambda a, b: both(a, b) if _are_truths(a, b) else None,
    "|": lambda a, b: either(a, b) if _are_truths(a, b) else None,
    "min": lambda a, b: a if a is b or a.high <= b.low else b if b.high <= a.low else None,
    "max": lambda a, b: a if a is b or a.low >= b.high else b if b.low >= a.high else None,
    "<": lambda a, b: FALSE if a is b else None,
    "==": _simplify_equal,
}
