"""The source as it would be without the host's checks, for finding an input that tests whether they hold.

Only the analysis sees this text. What is built and run is the real source, checks and all.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kscan.project.root import find_root
from kscan_validate.source.unit.cut import Splice, apply
from kscan_validate.source.unit.tokens import Token, closing
from kscan_validate.source.unit.tree import COMPILED_SUFFIXES, Tree

_CHECK = re.compile(r"check|assert|require|enforce|expect|verify", re.IGNORECASE)
_WAY_OUT = re.compile(r"throw|return|abort|exit|\w*(ERROR|ABORT|FAIL|THROW)\w*")


def without_checks(path: Path) -> dict[Path, bytes | None]:
    """New contents for the file, its headers and the sources beside it. Every position stays the same."""
    tree = Tree(find_root(path))
    sources = [path, *(other for other in path.parent.iterdir() if other.suffix in COMPILED_SUFFIXES)]
    overlay: dict[Path, bytes | None] = {}
    for file in {file for source in sources if source.is_file() for file in tree.closure(source)}:
        text = file.source.text
        blanks = [
            Splice(start, end, ";" + re.sub(r"[^\r\n]", " ", text[start + 1 : end]))
            for function in tree.declarations(file)
            if function.kind == "function" and not function.head_has("__global__", "__device__")
            for start, end in _checks(function.tokens[function.body :])
            if not any(start < directive.start < end for directive in file.directives)
        ]
        if blanks:
            overlay[file.path] = apply(text, blanks).encode("utf-8", "surrogateescape")
    return overlay


def _checks(body: Sequence[Token]) -> Iterator[tuple[int, int]]:
    for index, token in enumerate(body[:-1]):
        if body[index + 1].text != "(" or body[index - 1].text not in (";", "{", "}", ")"):
            continue
        after = closing(body, index + 1) + 1
        if after >= len(body) - 1:
            continue
        if token.text == "if":
            ends = (at for at in range(after, len(body)) if body[at].text == ";")
            last = closing(body, after) if body[after].text == "{" else next(ends, after)
            words = [part.text for part in body[after : last + 2]]
            is_check = any(map(_WAY_OUT.fullmatch, words[:-1])) and "<<<" not in words and words[-1] != "else"
        else:
            last = after
            is_check = body[after].text == ";" and bool(_CHECK.search(token.text))
        if is_check:
            yield token.start, body[last].end
