"""A file's top-level declarations in every `#if` branch, as tokens, with exactly the names that each defines."""

from __future__ import annotations

import itertools
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from kscan.cpp.frontend.macros import Macro
from kscan.cpp.frontend.outline import Splitter
from kscan_validate.source.unit.macros import expand
from kscan_validate.source.unit.tokens import (
    CLOSERS,
    OPENERS,
    Token,
    closing,
    directive_parts,
    masked,
    outermost,
    split,
)

Kind = Literal["function", "prototype", "instantiation", "type", "variable", "macro", "structure"]

_TYPE_KEYWORDS = frozenset({"struct", "class", "union", "enum"})
_STARTS_A_DECLARATION = _TYPE_KEYWORDS | {"namespace", "template", "using", "typedef", "}", ""}
_ATTRIBUTE = re.compile(
    r"__(attribute|align|launch_bounds|cluster_dims|maxnreg)__|__declspec|alignas|decltype|noexcept|requires|_Pragma"
)
_MACRO_LIKE = re.compile(r"[A-Z_][A-Z0-9_]{2,}")


@dataclass(frozen=True, eq=False)
class Declaration:
    """A "structure" is text that holds the file together, such as a using-directive. It is always kept."""

    kind: Kind
    names: frozenset[str]
    scope: tuple[str, ...]  # namespaces; "" is an anonymous one
    tokens: Sequence[Token]
    parameters: int = 0  # of a function, the index of its `(`
    body: int = 0  # of a function or a type, the index of its `{`

    @property
    def start(self) -> int:
        return self.tokens[0].start

    @property
    def end(self) -> int:
        return self.tokens[-1].end

    def head_has(self, *words: str) -> bool:
        return any(token.text in words for token in self.tokens[: self.parameters or self.body or None])


def outline(tokens: Sequence[Token], macros: Mapping[str, Macro]) -> list[Declaration]:
    return list(_declarations(_balanced_code(tokens), macros))


def members(declaration: Declaration) -> list[Declaration]:
    """The declarations in the body of a type."""
    body = declaration.tokens[declaration.body + 1 : closing(declaration.tokens, declaration.body)]
    labels = {i + step for i, token in enumerate(body) if token.text in ("public", "private") for step in (0, 1)}
    return list(_declarations([token for index, token in enumerate(body) if index not in labels], {}))


def _balanced_code(tokens: Sequence[Token]) -> list[Token]:
    """Drop the directives, and each `#else` branch that opens or closes a bracket a second time."""
    code: list[Token] = []
    branches: list[tuple[int, bool]] = []  # where each open branch starts, and whether it is its group's first
    for token in tokens:
        if token.kind != "directive":
            code.append(token)
            continue
        keyword, condition = directive_parts(token)
        if keyword in ("elif", "else", "endif") and branches:
            start, is_first = branches.pop()
            depth = sum((inner.text in OPENERS) - (inner.text in CLOSERS) for inner in code[start:])
            if depth and not is_first:
                del code[start:]
            if keyword != "endif":
                branches.append((len(code), len(code) == start))
        elif keyword in ("if", "ifdef", "ifndef"):
            branches.append((len(code), condition != "0"))
    return code


def _declarations(code: Sequence[Token], macros: Mapping[str, Macro]) -> Iterator[Declaration]:
    """The front end says where each ends. It knows no macros, so those that stand for declarations are taken first."""
    texts = list(map(masked, code))
    starts = list(itertools.accumulate((len(text) + 1 for text in texts), initial=0))
    splitter = Splitter(" ".join(texts))
    first = index = 0
    while index < len(code):
        scope, known = splitter.scopes[-1], len(splitter.chunks)
        if first == index and (macro := _macro_statement(code, index, scope, macros)):
            yield macro
            first = index = index + len(macro.tokens)
            continue
        index = bisect_left(starts, splitter.next_chunk(starts[index]))
        kinds = [chunk.kind for chunk in splitter.chunks[known:]]
        if kinds == ["invocation"] and index < len(code):  # an attribute, of the declaration that follows
            continue
        if kinds and texts[first] != ";":
            yield _classify(code[first:index], scope, macros)
        first = index


def _macro_statement(
    code: Sequence[Token], index: int, scope: tuple[str, ...], macros: Mapping[str, Macro]
) -> Declaration | None:
    """A use of a macro that stands for whole declarations, with or without a semicolon."""
    name = code[index].text
    if name not in macros and not _MACRO_LIKE.fullmatch(name):
        return None
    has_arguments = index + 1 < len(code) and code[index + 1].text == "("
    end = closing(code, index + 1) + 1 if has_arguments else index + 1
    following = code[end].text if end < len(code) else ""
    expansion = expand(code[index:end], macros) if name in macros else []
    if _brace_depth(expansion) > 0 and not any(token.text in ("namespace", "extern") for token in expansion):
        # One macro opens a definition, such as a table, and another closes it.
        depth = _brace_depth(expansion)
        while end < len(code) and depth > 0:
            is_use = code[end].text in macros and end + 1 < len(code) and code[end + 1].text == "("
            start, end = end, closing(code, end + 1) + 1 if is_use else end + 1
            piece = expand(code[start:end], macros)
            expansion += piece
            depth += _brace_depth(piece)
        following = code[end].text if end < len(code) else ""
    is_whole = bool(expansion) and expansion[-1].text in ("{", "}", ";")
    if following == ";":
        end += 1
    elif not is_whole and following != name:
        is_prefix = not has_arguments and following in _TYPE_KEYWORDS  # as in `EXPORT struct S f();`
        if is_prefix or following not in _STARTS_A_DECLARATION:
            return None
    if _brace_depth(expansion) or not (has_arguments or is_whole):
        return Declaration("structure", frozenset(), scope, code[index:end])
    inner = list(_declarations([*expansion, Token("symbol", ";", -1, -2)], {}))
    kind: Kind = "instantiation" if inner and all(part.kind == "instantiation" for part in inner) else "macro"
    return Declaration(kind, frozenset(name for part in inner for name in part.names), scope, code[index:end])


def _brace_depth(tokens: Sequence[Token]) -> int:
    return sum((token.text == "{") - (token.text == "}") for token in tokens)


def _parameter_list(head: Sequence[Token], macros: Mapping[str, Macro]) -> tuple[str, int] | None:
    """If these tokens declare a function, its name and the index of its `(`."""
    groups = list(outermost(head))
    candidates = []
    name = ""
    is_type = False
    for first, last in groups:
        token = head[first]
        if token.text == "operator":
            opener = next((at for at in range(first + 2, len(head)) if head[at].text == "("), None)
            return None if opener is None else ("operator", opener)
        if token.text in ("=", "{", ":", "->", "typedef", "using"):
            break
        is_type |= token.text in _TYPE_KEYWORDS
        if token.text == "(" and name and not _ATTRIBUTE.fullmatch(name):
            candidates.append((name, first))
        if not (token.text == "<" and last > first):
            name = token.text if token.kind == "name" else ""
    plain = [found for found in candidates if found[0] not in macros and not _MACRO_LIKE.fullmatch(found[0])]
    if plain:
        return plain[0]
    return candidates[-1] if candidates and not is_type else None


def _classify(tokens: Sequence[Token], scope: tuple[str, ...], macros: Mapping[str, Macro]) -> Declaration:
    words = [token.text for token in tokens[:3]]
    if words[:2] == ["using", "namespace"]:
        return Declaration("structure", frozenset(), scope, tokens)
    groups = list(outermost(tokens))
    braces = [first for first, _ in groups if tokens[first].text == "{"]
    explicit = words[1:] if words[0] == "extern" else words
    is_instantiation = explicit[:1] == ["template"] and explicit[1:2] != ["<"]
    if function := _parameter_list(tokens, macros):
        has_body = tokens[-1].text == "}" and bool(braces)
        kind: Kind = "function" if has_body else "instantiation" if is_instantiation else "prototype"
        return Declaration(kind, frozenset(function[:1]), scope, tokens, function[1], braces[-1] if has_body else 0)

    top = [tokens[first] for first, last in groups if not (tokens[first].text == "<" and last > first)]
    is_type = any(token.text in _TYPE_KEYWORDS or token.text in ("typedef", "using") for token in top)
    names = set(_declared_names(top))
    if "typedef" in words:
        pointers = zip(tokens, tokens[1:], tokens[2:], strict=False)
        names.update(name.text for star, name, after in pointers if star.text == "*" and after.text == ")")
    if braces and any(token.text == "enum" for token in top):
        enumerators = split(tokens[braces[0] + 1 : closing(tokens, braces[0])], angles=False)
        names.update(enumerator[0].text for enumerator in enumerators if enumerator)
    kind = "instantiation" if is_instantiation else "type" if is_type else "variable"
    return Declaration(kind, frozenset(names), scope, tokens, body=braces[0] if braces and is_type else 0)


def _declared_names(top: Sequence[Token]) -> Iterator[str]:
    """Names that end a declarator or head a type. Initialisers and base classes only use names."""
    is_using = False
    for token, following in itertools.pairwise(top):
        if token.text in ("=", ":"):
            is_using = True
        elif token.text in (",", "{"):
            is_using = False
        elif token.kind == "name" and not is_using and token.text not in _TYPE_KEYWORDS:
            ends_name = following.text in (";", "=", ",", "[", "{", ":", "final", "__attribute__")
            if ends_name and token.text != "final":
                yield token.text
