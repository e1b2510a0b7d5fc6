"""Try round values at random, for a condition that no single change of the input mends."""

from __future__ import annotations

import random
from collections.abc import Iterator

from kscan.solve.point import Point
from kscan.solve.repair import Repairer
from kscan.symbolic import terms
from kscan.symbolic.terms import Term

_TRIALS = 48
_MOST_FOUND = 3
_MOST_CHANGED = 4
_ROUND = (1, 2, 3, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)


def satisfying(repairer: Repairer, point: Point, condition: Term) -> Iterator[Point]:
    """The same ones on every run."""
    symbols = repairer.seen.symbols_in(condition.mask)
    written = {part.low for part in terms.parts(condition) if part.op == "const" and 1 < part.low < 1 << 20}
    values = sorted({*_ROUND, *written, *(value + 1 for value in written)})
    chance, found = random.Random(0), 0
    for _ in range(_TRIALS if symbols else 0):
        trial = point
        for _ in range(_MOST_CHANGED):
            symbol = chance.choice(repairer.symbols(condition.mask, trial) or symbols)
            value = chance.randint(symbol.low, symbol.high) if symbol.high <= 8 else chance.choice(values)
            trial = trial.moved(symbol, min(value, repairer.cap(symbol, trial)))
            if trial.value(condition):
                yield trial
                found += 1
                break
        if found == _MOST_FOUND:
            return
