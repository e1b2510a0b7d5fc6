"""Recorded calls as data. The file is JSON and holds no tensor: only shapes, layouts, ranges and plain arguments."""

from __future__ import annotations

import ast
import re
from pathlib import Path

import msgspec
from msgspec import Struct

from kscan.errors import KscanError
from kscan_validate.operator.cases import Case

FORMAT_VERSION = 1
RECORDING = "calls.json"
VARIABLE = "KSCAN_RECORDING"  # names the folder that holds the request, and takes each process's notes
REQUEST = "request.json"

_DOTTED = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")
_PLAIN_NODES = (ast.Constant, ast.Name, ast.Tuple, ast.List, ast.UnaryOp, ast.USub, ast.keyword, ast.Load)


class Request(Struct, frozen=True, kw_only=True):
    """What the findings ask the recorder to look for."""

    device: str
    kernels: frozenset[str] = frozenset()
    entries: dict[str, tuple[str, ...]] = {}  # with their parameters, which a compiled function does not name


class Note(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One line from a recording process: a call, or why a function's call could not be kept."""

    function: str
    case: Case | None = None
    root: str = ""  # the folder that its module was imported from
    problem: str = ""


class Recording(Struct, frozen=True, kw_only=True):
    version: int = FORMAT_VERSION
    command: str
    failure: str = ""  # how the command ended, unless it succeeded
    roots: tuple[str, ...] = ()
    cases: tuple[Case, ...] = ()
    problems: dict[str, str] = {}  # by function


def read_recording(bundle: Path) -> Recording:
    path = bundle / RECORDING
    try:
        data = msgspec.json.decode(path.read_bytes(), type=dict)
        if data.get("version") != FORMAT_VERSION:
            raise KscanError(f"{path} has format version {data.get('version')}, and this kscan reads {FORMAT_VERSION}")
        recording = msgspec.convert(data, Recording)
    except (OSError, msgspec.MsgspecError) as error:
        raise KscanError(f"cannot read {path}: {error}; record the calls again with --run") from error
    if case := next((case for case in recording.cases if not is_plain(case)), None):
        raise KscanError(f"{path}: the call of {case.function!r} holds something other than names and plain values")
    return recording


def is_plain(case: Case) -> bool:
    """Whether its text can go into a script and do nothing there but name a function and its arguments."""
    words = [word for item in case.inputs for word in (item.name, item.dtype)]
    if not all(map(str.isidentifier, words)) or not all(map(_DOTTED.fullmatch, [case.function, case.module or "_"])):
        return False
    try:
        call = ast.parse(f"f({re.sub(r'[{][A-Za-z0-9_]+[}]', '_', case.arguments)})", mode="eval").body
        case.arguments.format(*case.integers, **{item.name: "" for item in case.inputs}, device="")
    except (SyntaxError, ValueError, LookupError, AttributeError, RecursionError):
        return False
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)) or re.search(r"[#\n\r]", case.arguments):
        return False
    return case.is_recorded and all(map(_is_value, [*call.args, *call.keywords]))


def _is_value(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):  # a dtype or a memory format
        return isinstance(node.value, ast.Name) and node.value.id == "torch"
    if isinstance(node, ast.Call):
        is_maker = isinstance(node.func, ast.Name) and node.func.id in ("float", "slice")
        return is_maker and all(map(_is_value, [*node.args, *node.keywords]))
    if isinstance(node, ast.Name):
        return node.id in ("_", "Ellipsis")
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return "{" not in node.value
    return isinstance(node, _PLAIN_NODES) and all(map(_is_value, ast.iter_child_nodes(node)))
