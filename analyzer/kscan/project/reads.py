"""What the analysis of one file asked of the others, so that the cache can tell when its report is stale.

Code in another file is reached in two ways only: by a name that it declares, or as a user of a name.
"""

from __future__ import annotations

from msgspec import Struct


class Reads(Struct, array_like=True):
    files: set[str] = set()  # with all that they include
    looked_up: set[str] = set()  # names whose declarations were sought in those files
    traced: set[str] = set()  # names whose users were sought in those files
    # Each search for the files that use a name: by name and origin, the last file taken, or "" if it took them all.
    searched: dict[str, dict[str, str]] = {}
    pasted: set[str] = set()  # names that `##` made, and that a header could lend a macro for
    common: set[str] = set()  # names that too many files use to search for
