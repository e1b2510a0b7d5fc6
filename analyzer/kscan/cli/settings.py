"""Merge the flags with the config file. A flag wins; lists of paths, patterns and ignored rules add up."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from kscan.config import Config, find_config, load_config, parse_size, pattern_from, require_known
from kscan.errors import KscanError
from kscan.findings import Confidence
from kscan.options import DEFAULT_GPU_MEMORY, Options
from kscan.workflow.files import Reader, absolute, on_disk

if TYPE_CHECKING:
    from kscan.workflow.changes import Change, Range

_RANGE_VARIABLES = ("FROM_REF", "TO_REF", "REMOTE_NAME")


class Settings(Struct, frozen=True, kw_only=True):
    options: Options
    min_confidence: Confidence
    rules: tuple[str, ...]  # the ones to run
    only_new: bool  # compare with an earlier revision:
    diff: str | None  # where the branch left this ref, or else HEAD
    from_index: bool  # scan what is staged, not the working tree
    baseline: Path | None
    fail_on_skipped: bool
    confirm: dict[str, Any]  # the [confirm] table, as written
    config_path: Path | None
    start: Path  # where the search for the config began
    flags: Mapping[str, Any]
    staged: Change | None = None  # with `from_index`, the change that these settings were read from


def load_settings(paths: Sequence[str | Path], flags: Mapping[str, Any]) -> Settings:
    start = common_folder(paths)
    if not flags["staged"]:
        return _merge(start, flags, on_disk)
    change = change_to_check(start, flags, from_index=True)
    return replace(_merge(start, flags, change.after.read), staged=change)


def change_to_check(start: Path, flags: Mapping[str, Any], from_index: bool) -> Change:
    from kscan.project.root import find_root
    from kscan.workflow.changes import read_change

    return read_change(find_root(start), _range(flags), from_index)


def _range(flags: Mapping[str, Any]) -> Range:
    """`pre-commit run --from-ref` and the pre-push stage check a range of commits, whatever is checked out."""
    from kscan.workflow.changes import Range

    if not (flags["staged"] and os.environ.get("PRE_COMMIT_FROM_REF")):
        return Range(flags["diff"])
    since, until, remote = (os.environ.get(f"PRE_COMMIT_{name}") or None for name in _RANGE_VARIABLES)
    return Range(since if flags["diff"] is None else flags["diff"], until, remote)


def earlier_options(settings: Settings, read: Reader) -> Options:
    """What an earlier version's config said about the code. Which findings to report is for today's to say."""
    if (named := settings.flags["config"]) and read(absolute(named)) is None:
        return settings.options
    try:
        options = _merge(settings.start, settings.flags, read).options
    except KscanError:  # the change mends the config
        return settings.options
    now = settings.options
    of_this_run = ("exclude", "root", "overlay", "low_fixes", "audit", "fix_with")
    return replace(options, **{name: getattr(now, name) for name in of_this_run})


def _merge(start: Path, flags: Mapping[str, Any], read: Reader) -> Settings:
    from kscan import models
    from kscan.project.root import find_root
    from kscan_rules import RULES

    def through_links(path: Path) -> bytes | None:
        return read(absolute(path))

    config_path = flags["config"] or find_config(start, through_links)
    config = load_config(config_path, through_links) if config_path else Config()
    folder = config_path.resolve().parent if config_path else Path.cwd()

    known = [rule.name for rule in RULES]
    try:
        require_known([*config.select, *config.ignore], known, "rule")
        gpu_memory = DEFAULT_GPU_MEMORY if config.gpu_memory is None else parse_size(config.gpu_memory)
        if config.models:
            models.load(config.models)
    except KscanError as error:
        raise KscanError(f"{config_path}: {error}") from error
    select, ignore = _rule_names(flags["select"]), _rule_names(flags["ignore"])
    require_known([*select, *ignore], known, "rule")
    # Naming a rule on the command line runs it even if the config ignores it.
    chosen = select or [name for name in config.select or known if name not in config.ignore]

    options = Options(
        target=flags["target"] or config.target,
        windows=flags["windows"] or config.windows,
        gpu_memory=gpu_memory if flags["gpu_memory"] is None else parse_size(flags["gpu_memory"]),
        defines={**config.define_texts, **dict(map(_define, flags["defines"]))},
        include_dirs=tuple(path.resolve() for path in (*flags["include_dirs"], *map(folder.joinpath, config.include))),
        exclude=(*(pattern_from(find_root(start), folder, text) for text in config.exclude), *flags["exclude"]),
        models=config.models,
        build_dir=flags["build_dir"] or (folder / config.build_dir if config.build_dir else None),
        clang=flags["clang"] or config.clang,
        cache=not flags["no_cache"],
        jobs=flags["jobs"],
    )
    return Settings(
        options=options,
        min_confidence=flags["min_confidence"] or config.min_confidence,
        rules=tuple(name for name in known if name in chosen and name not in ignore),
        only_new=flags["diff"] is not None or flags["staged"],
        diff=_range(flags).since if flags["staged"] else flags["diff"],
        from_index=flags["staged"],
        baseline=flags["baseline"] or (folder / config.baseline if config.baseline else None),
        fail_on_skipped=flags.get("fail_on_skipped") or config.fail_on_skipped,
        confirm=config.confirm,
        config_path=config_path,
        start=start,
        flags=flags,
    )


def common_folder(paths: Sequence[str | Path]) -> Path:
    try:
        shared = Path(os.path.commonpath([os.path.realpath(path) for path in paths or ["."]]))
    except ValueError as error:
        raise KscanError("the paths are on several drives; scan each drive's by themselves") from error
    return shared if shared.is_dir() else shared.parent


def _rule_names(values: Iterable[str]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",")]


def _define(flag: str) -> tuple[str, str]:
    name, equals, value = flag.partition("=")
    if not re.fullmatch(r"[A-Za-z_]\w*(\(.*\))?", name):
        raise KscanError(f"-D {flag}: expected NAME or NAME=VALUE")
    return name, value if equals else "1"
