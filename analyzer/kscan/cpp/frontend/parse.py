"""Rewrite the GPU dialects to plain C++ of the same length, and parse that with tree-sitter."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from itertools import accumulate

import tree_sitter
import tree_sitter_cpp

from kscan import limits
from kscan.cpp.frontend import assembly
from kscan.cpp.frontend.tokens import after_closing, as_bytes, as_text, rewrite_calls
from kscan.errors import LimitExceeded

LAUNCH = "$"  # `k<<<g, b>>>(x)` is parsed as `k($,g, b)(x)`

_GRAMMAR = tree_sitter.Language(tree_sitter_cpp.language())
# The parser answers twice as fast when it is asked by number.
FIELD = {_GRAMMAR.field_name_for_id(number): number for number in range(1, _GRAMMAR.field_count + 1)}
KINDS = {number: _GRAMMAR.node_kind_for_id(number) or "" for number in range(_GRAMMAR.node_kind_count)}
_TREES_KEPT = 128


def _word(start: str, rest: str = "") -> re.Pattern[str]:
    """Matches at the start of a word. A leading literal is found many times faster than a leading boundary."""
    return re.compile(rf"{start}(?<!\w{start}){rest}")


_QUALIFIERS = (
    _word("typename", r"(?=\s+[\w:]+\s*(?:<[^;{}]*?>)?\s*::)"),
    _word(
        "_",
        r"(?:_(?:global|device|host|forceinline|noinline|inline|restrict|constant|managed|grid_constant|kernel"
        r"|private|read_only|write_only|shared|local)(?:__)?|_*restrict)\b",
    ),
    _word("restrict", r"\b"),
    _word("volatile", r"\b"),
)
_OPENCL_QUALIFIERS = re.compile(r"\b(?:kernel|global|constant|local|private|read_only|write_only)\b(?=\s+[A-Za-z_])")
_ATTRIBUTES = (
    _word("_", r"(?:_(?:attribute|align|launch_bounds|cluster_dims|maxnreg)__|_declspec|Pragma)\s*\("),
    _word("alignas", r"\s*\("),
    _word("static_assert", r"\s*\("),
)
_LAUNCH = re.compile(r"<(?<!operator<)\s?<\s?<(?!<)((?:[^;]){3,2000}?)>\s*>\s*>(?=\s*\()")
_BARE_MACRO = re.compile(r"([;{}])\s*[A-Z]+_[A-Z0-9_]+(?=\s+(?:[A-Z]+_[A-Z0-9_]+\s*\(|for\b|if\b))")
_BRACED_DECLTYPE = re.compile(r"(decltype\([\w.]+\))\{(\w+)\}")
_EMPTY_DEFAULT = re.compile(r"(?<== )\{ ?\}(?=\s*[,)])")  # the grammar has no braces for a default argument
_BIT_CAST = re.compile(r"__builtin_bit_cast\s*\([^,()<]*(?:<[^()]*?>\s*)?,")
_CAST_IN_A_CONDITION = re.compile(r"if \((?=(?:long|unsigned)\()")  # else it is read as a declaration
_STANDARD_ATTRIBUTE = re.compile(r"\[ ?\[[\w\s:,()\"]*\] ?\]")
_DEPTH_STEPS = bytes.maketrans(b"({[)}]", b"\x01\x01\x01\xff\xff\xff")  # 1 and -1
_NOT_BRACKETS = bytes(set(range(256)) - set(b"({[)}]"))
_OPERATORS_ALIKE = bytes.maketrans(b"-*/|&?<.!~", b"+" * 10)
_NOT_OPERATORS_OR_ENDS = bytes(set(range(256)) - set(b"+-*/|&?<.!~;{},"))
_UNKNOWN_MACRO = re.compile(r"(?<![\w:.>$])_*[A-Z][A-Z0-9]*_[A-Z0-9_]*\b")
_BEFORE_DECLARATION = re.compile(
    r"\s*(?:(?:for|while|if|static|inline|constexpr|template|struct|class|void|auto|const)\b"
    r"|[A-Za-z_][\w:]*(?:<[^;(){}]*>)?[\s*&]+[A-Za-z_])"
)
_NEXT = re.compile(r"\s*(\S?)")


@cache
def _parser() -> tree_sitter.Parser:
    return tree_sitter.Parser(_GRAMMAR)


@lru_cache(_TREES_KEPT)
def syntax_tree(text: str) -> tree_sitter.Node:
    """A tree is many times the size of its IR, so only the latest are kept."""
    return _parser().parse(as_bytes(text)).root_node


def _qualifier(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _blank_calls(text: str, pattern: re.Pattern[str]) -> str:
    return rewrite_calls(text, pattern, lambda start, _, end: " " * (end - start))


def _launch(match: re.Match[str]) -> str:
    opening, closing = match.start(1) - match.start(), match.end() - match.end(1)
    return f"({LAUNCH},".ljust(opening) + match[1] + ")".rjust(closing)


def plain_cpp(text: str, opencl: bool) -> str:
    for attribute in _ATTRIBUTES:
        text = _blank_calls(text, attribute)
    if "asm" in text:
        text = assembly.as_calls(text)
    for qualifier in _QUALIFIERS:
        text = qualifier.sub(_qualifier, text)
    text = _BARE_MACRO.sub(lambda match: match[1].ljust(len(match[0])), text)
    text = _BRACED_DECLTYPE.sub(lambda match: f"({match[1]}){match[2]}", text)
    text = _BIT_CAST.sub(lambda match: "bit_cast(".ljust(len(match[0])), _STANDARD_ATTRIBUTE.sub(_qualifier, text))
    text = _EMPTY_DEFAULT.sub(lambda match: "_".ljust(len(match[0])), text)
    text = _CAST_IN_A_CONDITION.sub("if(+", text)
    text = text.replace(".operator()(", "(".rjust(len(".operator()(")))
    # In `i < f() && j >= 0` the parser would close a template. Lowering turns the operator round again.
    text = text.replace(" >= ", " <= ")
    if opencl:
        text = _OPENCL_QUALIFIERS.sub(_qualifier, text)
    return _LAUNCH.sub(_launch, text)


def _without_unknown_macros(text: str) -> str:
    """Guess what macros from outside the tree stand for: an attribute, a capture, a loop head or a statement."""
    edited = bytearray(as_bytes(text))
    for match in _UNKNOWN_MACRO.finditer(text):
        start, end = match.span()
        following = _NEXT.match(text, end)
        assert following is not None
        before = text[max(start - 200, 0) : start].rstrip()[-1:]
        if following[1] == "(" and match[0].endswith("_LAMBDA"):
            edited[start:end] = b"[=]".ljust(end - start)
            continue
        if following[1] == "(":
            end = after_closing(text, following.start(1), len(text)) or end
            if before in ";{}" and start and text[end : end + 200].lstrip().startswith("{"):
                edited[start:end] = b"if(_)".ljust(end - start)[: end - start]
                continue
        if _BEFORE_DECLARATION.match(text, end) or (before in "*&" and before and following[1].isidentifier()):
            edited[start:end] = b" " * (end - start)
    return as_text(edited, text)


def _check_shape(text: str) -> None:
    if len(text) < 2 * limits.NESTING:
        return
    data = text.encode()
    steps = memoryview(data.translate(_DEPTH_STEPS, _NOT_BRACKETS)).cast("b")
    if max(accumulate(steps), default=0) > limits.NESTING:
        raise LimitExceeded(f"brackets nest more than {limits.NESTING} deep")
    if b"+" * (limits.EXPRESSION_DEPTH + 1) in data.translate(_OPERATORS_ALIKE, _NOT_OPERATORS_OR_ENDS):
        raise LimitExceeded(f"an expression has more than {limits.EXPRESSION_DEPTH:,} operators")


def _damage(node: tree_sitter.Node) -> int:
    if node.is_error or node.is_missing:
        return node.end_byte - node.start_byte + 1
    return sum(_damage(child) for child in node.children if child.has_error)


def parsable(text: str, opencl: bool) -> str:
    """The text to give to `syntax_tree`."""
    _check_shape(text)
    text = plain_cpp(text, opencl)
    root = syntax_tree(text)
    if root.has_error and (guess := _without_unknown_macros(text)) != text:
        return guess if _damage(syntax_tree(guess)) <= _damage(root) else text
    return text
