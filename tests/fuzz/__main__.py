"""Fuzz the front end with atheris: `python -m tests.fuzz FOLDER -max_total_time=1200`.

The corpus grows in FOLDER/corpus. A run goes on after an exception, and leaves the shortest input for each place that
raised one in FOLDER/crashes. Once a crash is mended, add its input to tests/robustness/test_bad_input.py.
"""

import random
import sys
import traceback
from pathlib import Path

import atheris

from tests.fuzz.mutate import mutate

with atheris.instrument_imports(include=["kscan"]):
    from tests.fuzz.front_end import run_front_end

FIXTURES = Path(__file__).parents[2] / "fixtures"


def failure_of(data):
    try:
        run_front_end(data)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.name.strip('<>')}"
    return None


def shrink(data, failure):
    step = len(data) // 2
    while step:
        for start in range(len(data) - step, -1, -step):
            if failure_of(shorter := data[:start] + data[start + step :]) == failure:
                data = shorter
        step //= 2
    return data


def mutator(data, max_size, seed):
    return atheris.Mutate(data, max_size) if seed % 4 == 0 else mutate(data, random.Random(seed))[:max_size]


def main(folder, *flags):
    corpus, crashes = Path(folder, "corpus"), Path(folder, "crashes")
    corpus.mkdir(parents=True, exist_ok=True)
    crashes.mkdir(exist_ok=True)
    for file in FIXTURES.glob("*/*"):
        for number, paragraph in enumerate(file.read_bytes().split(b"\n\n")):
            (corpus / f"{file.parent.name}-{file.name}-{number}").write_bytes(paragraph)

    def try_input(data):
        if (failure := failure_of(data)) and not (crashes / f"{failure}.cu").exists():
            (crashes / f"{failure}.cu").write_bytes(shrink(data, failure))

    arguments = [sys.argv[0], str(corpus), "-max_len=2048", "-timeout=60", f"-artifact_prefix={crashes}/", *flags]
    atheris.Setup(arguments, try_input, custom_mutator=mutator)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
