"""Which `-D` macros make the preprocessor take a branch."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from kscan.trace import Run
from kscan_validate.source.unit.tokens import Token, closing, directive_parts, spell, split, tokenize
from kscan_validate.source.unit.tree import File

# The compiler or the target sets these, and a repro must not pretend otherwise.
_NOT_OURS = re.compile(r"_.*|USE_ROCM|CUDA(RT)?_VERSION|.*USE_(HIP|MUSA|MACA).*")
_OFFSETS = {"==": (0, 1), "!=": (1, 0), ">": (1, 0), ">=": (0, -1), "<": (-1, 0), "<=": (0, 1)}


def conditions_at(file: File, offset: int) -> dict[str, bool]:
    """The conditions that must hold, or fail, for this place to be compiled."""
    groups: list[list[tuple[str, bool]]] = []
    for token in file.directives:
        if token.start > offset:
            break
        keyword, rest = directive_parts(token)
        rest = spell(tokenize(rest))
        if keyword in ("if", "ifdef", "ifndef"):
            groups.append([(rest if keyword == "if" else f"defined({rest})", keyword != "ifndef")])
        elif groups and keyword == "endif":
            groups.pop()
        elif groups and keyword in ("elif", "else"):
            condition, holds = groups[-1].pop()
            groups[-1] += [(condition, not holds), *([(rest, True)] if keyword == "elif" else [])]
    return dict(pair for group in groups for pair in group)


def defines_for(conditions: Mapping[str, bool], settled: Collection[str]) -> dict[str, str]:
    """Values for the macros in simple conditions, of which the later win. Those in `settled` have one already."""
    wanted = dict(pair for condition, holds in conditions.items() for pair in _solve(tokenize(condition), holds))
    ours = (name for name in wanted if name not in settled and not _NOT_OURS.fullmatch(name))
    return {name: str(wanted[name]) for name in ours if wanted[name] is not None}


def pinned_sizes(run: Run) -> dict[str, int]:
    """The sizes that an `#if` on the way to the fault needs to be larger than the analysis made them."""
    conditions = {text: True for text, holds in run.conditions.items() if holds and ">" in text}
    wanted = {name: int(value) for name, value in defines_for(conditions, ()).items()}
    return {name: value for name, value in wanted.items() if run.defines.get(name, value) < value}


def _solve(tokens: Sequence[Token], holds: bool) -> Iterator[tuple[str, int | None]]:
    """None is for a macro that must stay undefined."""
    for operator, needs_all in (("||", not holds), ("&&", holds)):
        if len(parts := split(tokens, operator, angles=False)) > 1:
            for part in parts if needs_all else parts[:1]:
                yield from _solve(part, holds)
            return
    text = "".join(token.text for token in tokens)
    if text.startswith("(") and closing(tokens, 0) == len(tokens) - 1:
        yield from _solve(tokens[1:-1], holds)
    elif text.startswith("!"):
        yield from _solve(tokens[1:], not holds)
    elif match := re.fullmatch(r"(?:defined)?\(?([A-Za-z_]\w*)\)?", text):
        yield match[1], 1 if holds else None
    elif match := re.fullmatch(r"([A-Za-z_]\w*)([=!<>]=|[<>])(\d+)", text):
        value = int(match[3]) + _OFFSETS[match[2]][not holds]
        if holds or match[2] != "==" or match[3] == "0":  # otherwise, leaving it undefined will do
            yield match[1], value
