"""Seeded edits inside function bodies, as a developer's commit would make them."""

from __future__ import annotations

import random
from collections.abc import Iterator
from pathlib import Path

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from .corpus import sources


def parser() -> Parser:
    return Parser(Language(tree_sitter_cuda.language()))


def _bodies(node: Node) -> Iterator[Node]:
    if node.type != "function_definition":
        for child in node.children:
            yield from _bodies(child)
    elif body := node.child_by_field_name("body"):
        yield body


def kernel_files(folder: Path, count: int) -> list[Path]:
    """Files that hold a kernel. Nobody edits those that a script generates."""
    texts = ((file, file.read_bytes()) for file in sources(folder, (".cu",)))
    files = [file for file, text in texts if b"__global__" in text and b"auto-generated" not in text]
    return random.Random(0).sample(files, count)


def edit(file: Path, number: int) -> None:
    """Add a line to the start of one function, a kernel or not, drawn by the file's name and the number."""
    text = file.read_bytes()
    body = random.Random(f"{file.name} {number}").choice(list(_bodies(parser().parse(text).root_node)))
    inside = body.start_byte + 1
    file.write_bytes(text[:inside] + b"\n  const int edit_%d = %d * 2;" % (number, number) + text[inside:])
