"""Gather what one entry needs: its files, its macros, its arguments and its launch."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kscan.trace import Call, Run
from kscan_validate.settings import Settings
from kscan_validate.source.entry import Target
from kscan_validate.source.headers import includes_torch
from kscan_validate.source.plan import REPORTS_FAILURE, Unbuildable
from kscan_validate.source.unit.conditions import conditions_at, defines_for
from kscan_validate.source.unit.cut import Cut
from kscan_validate.source.unit.macros import expand
from kscan_validate.source.unit.outline import Declaration
from kscan_validate.source.unit.tokens import closing_angle, names_in, spell, split
from kscan_validate.source.unit.tree import COMPILED_SUFFIXES, Tree

_MAX_HELPER_FILES = 4
_MAX_UNDEFINED = 16  # more calls into other files than this mark a dispatcher
_TORCH_TYPES = {"__half": "c10::Half", "__nv_bfloat16": "c10::BFloat16"}
_SET_UP = {
    "cudaDeviceProp": "kscan::read_device_properties(&{0});",
    "hipDeviceProp_t": "kscan::read_device_properties(&{0});",
    "cublasHandle_t": "if (!{0}) cublasCreate(&{0});",
    "cublasLtHandle_t": "if (!{0}) cublasLtCreate(&{0});",
}
_PROPERTY = re.compile(
    r"^\s*(\w+)\s*=\s*\w+\.(multiProcessorCount|maxThreadsPer\w+|sharedMemPer\w+|warpSize|major|minor)\s*;",
    re.MULTILINE,
)


def cut_for(tree: Tree, calls: Sequence[Call], index: int, fault: Path | None) -> tuple[Cut, list[Path]]:
    """The code from `calls[index]` down, and the files among it that only hold helpers."""
    cut = Cut(tree)
    cut.add_unit(_unit_of(tree, calls, index))
    for path in (*(Path(call.path) for call in calls[index + 1 :]), *([fault] if fault else [])):
        if path not in cut.files and calls[index].kind == "host" and path.suffix in COMPILED_SUFFIXES:
            cut.add_unit(path)
    cut.require([calls[index].function])
    helpers: list[Path] = []
    called = {name for function in essential_functions(tree, calls[index:]) for name in names_in(function.tokens)}
    if index + 1 < len(calls) and len(called.intersection(undefined_functions(cut))) > _MAX_UNDEFINED:
        raise Unbuildable("it leads to too much of the program")
    sought: set[str] = set()
    while calls[index].kind == "host" and len(helpers) < _MAX_HELPER_FILES:
        wanted = {name for name in undefined_functions(cut) if not REPORTS_FAILURE.search(name)} - sought
        if len(wanted) > _MAX_UNDEFINED:  # a class has brought in much that this entry never calls
            wanted &= called
        if not wanted:
            break
        name = min(wanted, key=lambda name: (name not in called, name))
        sought.add(name)
        if files := [file for file in tree.definers(name, cut.units[0]) if file.path not in cut.files]:
            helpers.append(files[0].path)
            cut.add_unit(files[0].path)
    return cut, helpers


def _unit_of(tree: Tree, calls: Sequence[Call], index: int) -> Path:
    """A header may lean on what its includer has declared, so a compiled file that includes it is better."""
    path = Path(calls[index].path)
    if path.suffix in COMPILED_SUFFIXES:
        return path
    for caller in map(Path, (call.path for call in reversed(calls[:index]))):
        if caller.suffix in COMPILED_SUFFIXES and tree.file(path) in tree.closure(caller):
            return caller
    return next((found for found in tree.includers(path) if found.suffix in (".cu", ".hip", ".cl")), path)


def essential_functions(tree: Tree, calls: Sequence[Call]) -> Iterator[Declaration]:
    for call in calls:
        file = tree.file(Path(call.path))
        offset = file.source.offset(min(call.line + 1, call.end_line, file.source.text.count("\n") + 1), 1)
        enclosing = next((found for found in tree.declarations(file) if found.start <= offset < found.end), None)
        if found := tree.function(file.path, call.function, call.line) or enclosing:
            yield found


def undefined_functions(cut: Cut) -> Iterator[str]:
    for name in cut.needed - {"operator"}:
        if {declaration.kind for declaration in cut.declared(name)} == {"prototype"}:
            yield name


def branch_defines(cut: Cut, run: Run, places: Sequence[tuple[Path, int]], given: dict[str, str]) -> dict[str, str]:
    """The user's macros, and those that make the preprocessor keep these places."""
    conditions = dict(run.conditions)
    for path, offset in places:
        needed = conditions_at(cut.files[path], offset)
        conditions = {text: holds for text, holds in conditions.items() if text not in needed} | needed
    outright = {
        macro.name
        for file in cut.files.values()
        for macro, token in file.definitions
        if not any(macro.name in condition for condition in conditions_at(file, token.start))
    }
    return defines_for(conditions, {*given, *run.defines, *outright}) | given


def target_for(cut: Cut, run: Run, index: int, settings: Settings, *, rounds: bool) -> Target:
    call = run.calls[index]
    configured = settings.function(call.function)
    template = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in configured.template.items()
    }
    callers = [found for found in essential_functions(cut.tree, run.calls[:index]) if _is_in_unit(cut, found)]
    scopes = {tuple(filter(None, found.scope[:depth])) for found in callers for depth in range(len(found.scope) + 1)}
    # A program's main() would have filled these in.
    prologue = [
        statement.format("::".join((*filter(None, found.scope), min(found.names))))
        for found in cut.kept
        for type_name, statement in _SET_UP.items()
        if found.kind == "variable" and found.names and found.head_has(type_name)
        if not found.head_has("*", "extern", "[", "<")
    ]
    prologue += _device_properties(cut)
    traced = _instantiation(cut, call, rounds) or call.template_arguments
    if includes_torch(cut):  # torch's dispatch macros bind its own types, whose operators differ from CUDA's
        written = {name for caller in callers for name in names_in(caller.tokens)}
        traced = {
            name: _TORCH_TYPES.get(value or "", value) if value not in written else value
            for name, value in traced.items()
        }
    return Target(
        function=call.function,
        is_kernel=call.kind == "kernel",
        template=traced | template,
        namespaces=sorted(scopes - {()}),
        prologue=sorted(set(prologue)),
        setup=configured.setup,
    )


def _device_properties(cut: Cut) -> Iterator[str]:
    """Globals into which the program copies a property of the device when it starts."""
    copies = (found for file in cut.files.values() for found in _PROPERTY.findall(file.source.text))
    for name, field in copies:
        for found in cut.declared(name):
            if found.kind == "variable" and found in cut.kept and not found.head_has("extern", "const"):
                variable = "::".join(("", *filter(None, found.scope), name))
                yield f"{{ cudaDeviceProp read; kscan::read_device_properties(&read); {variable} = read.{field}; }}"


def _instantiation(cut: Cut, call: Call, rounds: bool) -> dict[str, str | None] | None:
    """Where the analysis left template arguments open, those of a use that the file itself makes.

    With `rounds`, one that works in half precision, since an amax is only wrong where the output is rounded.
    """
    if None not in call.template_arguments.values():
        return None
    macros = cut.tree.macros(cut.units[0])
    uses = []
    for declaration in cut.tree.declarations(cut.files[cut.units[0]]):
        if declaration.kind in ("macro", "instantiation"):
            tokens = expand(declaration.tokens, macros)
            for at, token in enumerate(tokens[:-1]):
                if (
                    token.text == call.function
                    and tokens[at + 1].text == "<"
                    and (end := closing_angle(tokens, at + 1))
                ):
                    uses.append([spell(argument) for argument in split(tokens[at + 2 : end])])
    uses = [use for use in uses if len(use) == len(call.template_arguments)]

    def half_precision(use: list[str]) -> int:
        halves = sum(bool(re.search(r"(fp|bf|float)16|half", argument, re.IGNORECASE)) for argument in use)
        return halves if rounds and not re.search(r"fp8|float8", " ".join(use), re.IGNORECASE) else 0

    return dict(zip(call.template_arguments, max(uses, key=half_precision), strict=True)) if uses else None


def _is_in_unit(cut: Cut, declaration: Declaration) -> bool:
    return any(declaration in cut.tree.declarations(file) for file in cut.tree.closure(cut.units[0]))
