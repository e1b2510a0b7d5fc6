"""Intervals hold every value that they should: exhaustively for one operator, and at random for whole terms."""

from itertools import combinations_with_replacement, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kscan.symbolic import terms
from kscan.symbolic.intervals import EXACT, OVER

FOUR_BITS = range(-8, 8)
TIGHT = {"+", "-", "*", "<<", ">>", "min", "max", "<", "==", "and", "or", "bits"}


@pytest.mark.parametrize("op", EXACT)
def test_every_pair_of_four_bit_intervals(op):
    values = range(2) if op in ("and", "or") else FOUR_BITS
    results = {a: [EXACT[op](a, b) for b in values] for a in values}
    for a, b in product(combinations_with_replacement(values, 2), repeat=2):
        columns = slice(values.index(b[0]), values.index(b[1]) + 1)
        reached = [result for row in range(a[0], a[1] + 1) for result in results[row][columns]]
        low, high = OVER[op](a, b)
        assert low <= min(reached) and max(reached) <= high, (a, b)
        assert op not in TIGHT or (low, high) == (min(reached), max(reached)), (a, b)


def value_of(term, values):
    if term.op == "const":
        return term.low
    if term.op == "symbol":
        return values[term.name]
    operands = [value_of(operand, values) for operand in term.args]
    if term.op == "not":
        return int(not operands[0])
    return operands[1 if operands[0] else 2] if term.op == "select" else EXACT[term.op](*operands)


MEANINGS = {
    **{op: EXACT[op] for op in ("+", "-", "*", "/", "%", "&", "|", "min", "max", "<", "==")},
    "<=": lambda a, b: int(a <= b),
    "!=": lambda a, b: int(a != b),
    "&&": lambda a, b: int(bool(a and b)),
    "||": lambda a, b: int(bool(a or b)),
}
RANGES = {"x": (-3, 3), "y": (1, 4), "flag": (0, 1)}
# Each step may reuse any earlier one, since the simplifications all look for a shared operand.
STEPS = st.lists(st.tuples(st.sampled_from([*MEANINGS, "?"]), *[st.integers(0, 11)] * 3), min_size=4, max_size=12)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(STEPS)
def test_simplified_terms_keep_their_value_and_stay_in_their_interval(steps):
    inputs = [dict(zip(RANGES, row, strict=True)) for row in product(*(range(a, b + 1) for a, b in RANGES.values()))]
    built = [(terms.const(number), [number] * len(inputs)) for number in (0, 1, 2)]
    for number, (name, (low, high)) in enumerate(RANGES.items()):
        built.append((terms.Symbol(number, name, "scalar", low, high, high), [values[name] for values in inputs]))
    for op, *picks in steps:
        (a, left), (b, right), (c, test) = (built[-1 - pick % len(built)] for pick in picks)
        if op == "?":
            term = terms.select(terms.truth(c), a, b)
            expected = [x if chosen else y for x, y, chosen in zip(left, right, test, strict=True)]
        else:
            term, expected = terms.apply(op, a, b), list(map(MEANINGS[op], left, right))
        if max(map(abs, expected)) > terms.HUGE or (op in "/%" and 0 in right):
            continue
        assert [value_of(term, values) for values in inputs] == expected
        assert term.low <= min(expected) and max(expected) <= term.high
        built.append((term, expected))
