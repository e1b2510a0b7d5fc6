"""The rules: one file each, whose docstring is its manual page."""

from kscan_rules import (
    amax_precision,
    grid_limit,
    hip_launch_overflow,
    hip_minmax,
    index_overflow,
    loop_overflow,
    size_narrowing,
)

RULES = tuple(
    module.RULE
    for module in (
        index_overflow,
        size_narrowing,
        loop_overflow,
        grid_limit,
        hip_launch_overflow,
        hip_minmax,
        amax_precision,
    )
)
