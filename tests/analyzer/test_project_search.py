"""The quick ways to find and order files give what the plain ways give."""

import random

import pytest

from kscan.project.digest import digest
from kscan.project.nearness import distance, nearest_first
from kscan.project.words import Words


@pytest.mark.parametrize("seed", range(5))
def test_nearest_first_sorts_by_distance(seed):
    rng = random.Random(seed)
    names = ("a", "a.b", "a0", "ab", "b")
    paths = sorted({"/" + "/".join(rng.choices(names, k=rng.randint(1, 4))) + ".h" for _ in range(200)})
    for origin in (*rng.sample(paths, 10), "/a/ab/", "/elsewhere/x.h"):
        assert list(nearest_first(origin, paths)) == sorted(paths, key=lambda path: distance(origin, path))


@pytest.mark.parametrize("inverted", [False, True])
def test_the_files_that_use_a_word(inverted):
    rng = random.Random(0)
    vocabulary = [f"w{number}" for number in range(3000)]
    used = {f"/{number:02}.h": set(rng.sample(vocabulary, rng.choice((0, 30, 2000)))) for number in range(40)}
    words = Words({path: digest("+".join(names).encode(), (0, 0, 0)) for path, names in used.items()})
    if inverted:
        words.invert()
    ranks = {path: rank for rank, path in enumerate(rng.sample(sorted(used), 15))}
    for name in ("w", *vocabulary):
        expected = tuple(path for path in used if name in used[path])
        assert words.holders_among(name, ranks) == [path for path in ranks if path in expected]
        assert words.is_common(name, 9) == (len(expected) > 9)
        assert words.holders(name) == expected
