"""Sums of products of terms. Multiplying out lets `(rows - 1) * cols + cols - 1` cancel to `rows * cols - 1`."""

from __future__ import annotations

from fractions import Fraction
from math import gcd

from kscan.symbolic.terms import Term

Monomial = tuple[Term, ...]  # in one fixed order, with repeats for powers
Polynomial = dict[Monomial, int | Fraction]


def constant(value: int) -> Polynomial:
    return {(): value} if value else {}


def atom(term: Term) -> Polynomial:
    return {(term,): 1}


def add(a: Polynomial, b: Polynomial, factor: int | Fraction = 1) -> Polynomial:
    """`a + factor * b`."""
    total = {**a}
    for monomial, coefficient in b.items():
        total[monomial] = total.get(monomial, 0) + factor * coefficient
        if not total[monomial]:
            del total[monomial]
    return total


def multiply(a: Polynomial, b: Polynomial) -> Polynomial:
    product: Polynomial = {}
    for left, x in a.items():
        for right, y in b.items():
            monomial = tuple(sorted(left + right, key=id)) if left and right else left or right
            product[monomial] = product.get(monomial, 0) + x * y
    return {monomial: coefficient for monomial, coefficient in product.items() if coefficient}


def first_value_above(polynomial: Polynomial, limit: int) -> int:
    """`256 * blocks - 1` takes no value between one that is 255 modulo 256 and the next."""
    if any(coefficient.denominator != 1 for coefficient in polynomial.values()):
        return limit + 1
    spacing = gcd(*[int(coefficient) for monomial, coefficient in polynomial.items() if monomial]) or 1
    return limit + 1 + (int(polynomial.get((), 0)) - limit - 1) % spacing


def without(monomial: Monomial, factors: Monomial) -> Monomial:
    """What is left once each of the factors that it has is taken out."""
    rest = list(monomial)
    for factor in factors:
        if factor in rest:
            rest.remove(factor)
    return tuple(rest)


def exact_quotient(polynomial: Polynomial, divisor: Polynomial) -> Polynomial | None:
    """If the divisor is one product, of which every part of the sum is a whole multiple."""
    if len(divisor) != 1:
        return None
    ((factors, coefficient),) = divisor.items()
    quotient: Polynomial = {}
    for monomial, multiple in polynomial.items():
        rest = without(monomial, factors)
        if coefficient <= 0 or multiple % coefficient or len(rest) + len(factors) != len(monomial):
            return None
        quotient[rest] = multiple // coefficient
    return quotient


def replaced(polynomial: Polynomial, factors: Monomial, by: Polynomial) -> Polynomial:
    """With the factors replaced wherever they raise the sum. That is no less, if `by` is no less than they are."""
    kept: Polynomial = {}
    cofactor: Polynomial = {}
    for monomial, coefficient in polynomial.items():
        rest = without(monomial, factors) if coefficient > 0 else monomial
        if len(rest) + len(factors) == len(monomial):
            cofactor[rest] = coefficient
        else:
            kept[monomial] = coefficient
    return add(kept, multiply(cofactor, by))
