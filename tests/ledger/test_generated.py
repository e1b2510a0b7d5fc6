"""No input overflows a site that is called safe, in generated kernels.

For many more of them: KSCAN_SEEDS=1000:6000 pytest tests/ledger/test_generated.py
"""

import os
import random
import re
from collections import Counter, defaultdict

import kscan
from tests.ledger import interpreter, programs

SEEDS = range(*map(int, os.environ.get("KSCAN_SEEDS", "0:100").split(":")))
RUNS = 150
_CLAIM = r"at most (-?[\d,]+),"  # checking it too shows a wrong proof long before anything overflows
_EDGES = (1, 2, 4, 7, 33, 1024, 46340, 46341, 65535, 65536, 2**20, 2**30, 2**31 - 1, 2**32)


def _size(chance, type_):
    edge = chance.choice(_EDGES[: chance.choice((4, 10, len(_EDGES)))]) + chance.choice((-1, 0, 0, 1))
    size = edge if chance.random() < 0.7 else int(2 ** chance.uniform(0, 34))
    return interpreter.Variable(type_, min(max(size, 1), interpreter.LARGEST[type_]))


def _runs(functions, seed):
    """Inputs that got far are varied further, so that many runs pass the guards."""
    chance, types = random.Random(seed), [type_ for type_, _ in functions[-1].parameters]
    promising, reached = [[interpreter.Variable(type_, 1) for type_ in types]], set()
    for _ in range(RUNS):
        pairs = zip(chance.choice(promising), types, strict=True)
        sizes = [old if chance.random() < 0.4 else _size(chance, type_) for old, type_ in pairs]
        run, overflow = interpreter.Run(functions, chance), {}
        try:
            run.call("run", sizes)
        except interpreter.Overflow as error:
            overflow = error.args[0]
        except interpreter.Refused:
            pass
        if run.threads or not run.reached <= reached:
            promising.append(sizes)
        reached |= run.reached
        yield [size.value for size in sizes], run, overflow


def test_no_input_overflows_a_safe_site(tmp_path, monkeypatch):
    monkeypatch.setenv("KSCAN_DEBUG", "1")
    counts, failures = Counter(), []
    for seed in SEEDS:
        functions, path = programs.Generator(seed).program(), tmp_path / str(seed) / "generated.cu"
        path.parent.mkdir()
        path.write_text(programs.source(functions))
        sites = defaultdict(list)
        for site in kscan.scan(path.parent, audit=True, options=kscan.Options(cache=False, jobs=1)).sites:
            sites[site.line].append(site)
        safe = {line for line, listed in sites.items() if all(site.outcome == "safe" for site in listed)}
        claims = {n: int(m[1].replace(",", "")) for n in safe if (m := re.match(_CLAIM, sites[n][0].reason))}
        exercised, wrong = set(), {}
        for sizes, run, overflow in _runs(functions, seed):
            exercised |= run.reached
            wrong |= {line: f"for {sizes}, {text}" for line, text in overflow.items()}
            wrong |= {
                n: f"for {sizes}, it is {index}" for n, index in run.indexes.items() if index > claims.get(n, index)
            }
        failures += [f"{path}:{n}: {sites[n][0].reason}, but {wrong[n]}" for n in sorted(safe & wrong.keys())]
        counts.update(lines=len(sites), safe=len(safe), exercised=len(safe & exercised), overflowed=len(wrong))
    assert not failures, "\n".join(failures)
    assert counts["safe"] > counts["lines"] / 4
    assert counts["exercised"] > counts["safe"] / 3
    assert counts["overflowed"] > len(SEEDS) / 2
