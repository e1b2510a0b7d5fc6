"""Promotion, conversion, literals and intervals agree with what g++ computes."""

import shutil
import subprocess
from itertools import product
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from kscan.symbolic.integers import common_type, from_keywords, parse_literal, promote
from kscan.symbolic.intervals import EXACT, OVER

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

# In the order of calculator.cpp.
SPELLINGS = ["bool", "signed char", "unsigned char", "short", "unsigned short", "int", "unsigned", "long"]
SPELLINGS += ["unsigned long", "long long", "unsigned long long"]
OPERATORS = ["+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^", "<", "=="]
EDGES = sorted(
    {sign * 2**bits + step for sign in (1, -1) for bits in (0, 7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, 0)}
)


def build(source, folder):
    subprocess.run(["g++", "-std=c++17", "-fwrapv", "-w", str(source), "-o", str(folder / "program")], check=True)
    return folder / "program"


@pytest.fixture(scope="module")
def compiler(tmp_path_factory):
    program = build(Path(__file__).with_name("calculator.cpp"), tmp_path_factory.mktemp("calculator"))
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(left, a, op, right, b):
            print(
                SPELLINGS.index(left), a % 2**64, op, SPELLINGS.index(right), b % 2**64, file=process.stdin, flush=True
            )
            return tuple(map(int, process.stdout.readline().split()))

        yield ask


def described(type_, value):
    return type_.bits, type_.signed, value


def values_of(type_):
    edges = [edge for edge in EDGES if type_.minimum <= edge <= type_.maximum]
    return st.sampled_from(edges) | st.integers(type_.minimum, type_.maximum)


@st.composite
def operations(draw, op):
    """Operands on which C++ defines `op`, once signed overflow wraps, and the type that it runs in."""
    left, right = draw(st.sampled_from(SPELLINGS)), draw(st.sampled_from(SPELLINGS))
    left_type, right_type = from_keywords(left), from_keywords(right)
    a = draw(values_of(left_type))
    if op in ("<<", ">>"):
        type_ = promote(left_type)
        return left, a, right, draw(st.integers(0, min(type_.bits - 1, right_type.maximum))), type_
    b, type_ = draw(values_of(right_type)), common_type(left_type, right_type)
    assume(op not in "/%" or (b != 0 and (a, b) != (type_.minimum, -1)))
    return left, a, right, b, type_


def test_every_promotion_and_common_type(compiler):
    for left, right in product(SPELLINGS, repeat=2):
        assert compiler(left, 1, "promote", right, 0) == described(promote(from_keywords(left)), 1)
        assert compiler(left, 1, "+", right, 1) == described(common_type(from_keywords(left), from_keywords(right)), 2)


@pytest.mark.parametrize("target", SPELLINGS)
@seeded
@given(data=st.data())
def test_conversion(compiler, target, data):
    source, type_ = data.draw(st.sampled_from(SPELLINGS)), from_keywords(target)
    value = data.draw(values_of(from_keywords(source)))
    assert compiler(source, value, "convert", target, 0) == described(type_, type_.wrap(value))


@pytest.mark.parametrize("op", OPERATORS)
@seeded
@given(data=st.data())
def test_operator(compiler, op, data):
    left, a, right, b, type_ = data.draw(operations(op))
    result_type = from_keywords("bool") if op in ("<", "==") else type_
    exact = EXACT[op](type_.wrap(a), type_.wrap(b))
    assert compiler(left, a, op, right, b) == described(result_type, result_type.wrap(exact))


@pytest.mark.parametrize("op", OPERATORS)
@seeded
@given(data=st.data(), margins=st.lists(st.integers(0, 3) | st.integers(0, 2**33), min_size=4, max_size=4))
def test_the_result_is_in_its_interval_unless_that_shows_a_wrap(compiler, op, data, margins):
    left, a, right, b, type_ = data.draw(operations(op))
    x, y = type_.wrap(a), type_.wrap(b)
    low, high = OVER[op]((x - margins[0], x + margins[1]), (y - margins[2], y + margins[3]))
    _, _, result = compiler(left, a, op, right, b)
    assert low <= result <= high or (low + (result - low) % 2**type_.bits <= high and not fits(type_, low, high))


def fits(type_, low, high):
    return type_.minimum <= low and high <= type_.maximum


def test_literals(tmp_path):
    suffixes = ["", "u", "U", "l", "L", "ul", "LU", "ll", "ULL", "llu"]
    literals = [
        form.format(value) + suffix
        for value, form, suffix in product(EDGES, ["{}", "{:#x}", "0{:o}", "{:#b}", "{:_}"], suffixes)
        if 0 <= value < 2**64 and (value < 2**63 or form not in ("{}", "{:_}") or "u" in suffix.lower())
    ]
    literals = [literal.replace("_", "'") for literal in literals]
    (tmp_path / "literals.cpp").write_text(
        "#include <iostream>\n"
        "template <class T> void show(T v) { std::cout << 8 * sizeof v << ' ' << (T(-1) < 0) << ' ' << v << '\\n'; }\n"
        f"int main() {{ {''.join(f'show({literal});' for literal in literals)} }}"
    )
    printed = subprocess.check_output([build(tmp_path / "literals.cpp", tmp_path)], text=True).splitlines()
    for literal, line in zip(literals, printed, strict=True):
        value, type_ = parse_literal(literal)
        assert described(type_, value) == tuple(map(int, line.split())), literal
