"""Change each fixture in seeded ways that leave its meaning alone. Its findings must stay as its markers say."""

import random
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

import kscan

FIXTURES = Path(__file__).parents[2] / "fixtures"
FOLDERS = sorted({path.parent.name for path in FIXTURES.glob("*/*") if path.suffix in (".cu", ".hip")})
# The fixtures start each function, and close it, in the first column.
LAUNCHER = re.compile(r"^void (\w+)\(([^(){}]*)\) \{\n(?:(?: .*)?\n)*?\}\n", re.MULTILINE)
HELPER = re.compile(
    r"(?<!>\n)^__device__ (?:inline )?\w+ \w+\([^(){}]*\) \{(?: .*\}\n|\n(?:(?: .*)?\n)*?\}\n)", re.MULTILINE
)
LAUNCH = re.compile(r"^  (\w+)<<<.*>>>\(.*\);.*\n", re.MULTILINE)
INTEGER = r"(?:const )?(?:int|unsigned|int64_t|size_t|long|uint32_t)"


def small_arguments(parameters, chance):
    """None unless all are pointers and numbers."""
    types = [parameter.strip().rpartition(" ")[0] for parameter in parameters.split(",")]
    if all("*" in type_ or re.fullmatch(f"{INTEGER}|float|bool", type_) for type_ in types):
        return ", ".join("nullptr" if "*" in type_ else str(chance.choice([1, 2, 8, 64])) for type_ in types)
    return None


def add_small_callers(files, chance):
    for name, text in files.items():
        for launcher in LAUNCHER.finditer(text):
            called = sum(len(re.findall(rf"\b{launcher[1]}\(", other)) for other in files.values()) > 1
            if not called and (arguments := small_arguments(launcher[2], chance)):
                files[name] += f"\nvoid warm_up_{launcher[1]}() {{ {launcher[1]}({arguments}); }}\n"


def add_small_launches_first(files, chance):
    def with_small_launches(launch):
        kernel = re.search(rf"^__global__ void {launch[1]}\(([^(){{}}]*)\)", text, re.MULTILINE)
        calls = [small_arguments(kernel[1], chance) for _ in range(3)] if kernel else []
        return "".join(f"  {launch[1]}<<<1, 1>>>({call});\n" for call in calls if call) + launch[0]

    for name, text in files.items():
        files[name] = LAUNCH.sub(with_small_launches, text)


def put_launches_in_a_last_branch(files, chance):
    def branched(launch):
        arms = "".join(f"  if (mode == {n}) {{ skip({n}); }} else\n" for n in range(chance.randint(1, 4)))
        return f"{arms}  {{\n{launch[0]}  }}\n"

    def with_mode(launcher):
        called = sum(len(re.findall(rf"\b{launcher[1]}\(", other)) for other in files.values()) > 1
        return launcher[0] if called else LAUNCH.sub(branched, launcher[0].replace(") {", ", int mode) {", 1))

    for name, text in files.items():
        files[name] = LAUNCHER.sub(with_mode, text)


def reorder_launchers(files, chance):
    for name, text in files.items():
        launchers = [match[0] for match in LAUNCHER.finditer(text)]
        if "#if" not in text and "#define" not in text and "namespace" not in text and "template" not in text:
            files[name] = LAUNCHER.sub("", text) + "\n".join(chance.sample(launchers, len(launchers)))


def move_helpers_to_a_header(files, chance):
    for name, text in list(files.items()):
        moved = [match[0] for match in HELPER.finditer(text) if not re.search(r"\b[A-Z]\w*|\bk[A-Z]", match[0])]
        for helper in moved:
            text = text.replace(helper, "")
        if moved:
            files[f"{name}.cuh"], files[name] = "".join(moved), f'#include "{name}.cuh"\n{text}'


def rename_variables(files, chance):
    renamed = {
        old: f"{old}_{chance.choice('abc')}{chance.randrange(99)}" for old in ("row", "col", "i", "out", "start")
    }
    for name, text in files.items():
        files[name] = re.sub(r"(?<![\w:.])\w+", lambda word: renamed.get(word[0], word[0]), text)


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize(
    "mutate",
    [
        add_small_callers,
        add_small_launches_first,
        put_launches_in_a_last_branch,
        reorder_launchers,
        move_helpers_to_a_header,
        rename_variables,
    ],
)
def test_findings_stay(folder, mutate, tmp_path):
    project = shutil.copytree(FIXTURES / folder, tmp_path / folder)
    files = {path.name: path.read_text() for path in sorted(project.iterdir())}
    mutate(files, random.Random(folder))
    expected = Counter()
    for name, text in files.items():
        (project / name).write_text(text)
        for number, line in enumerate(text.splitlines(), 1):
            markers = [
                marker.split() for listed in re.findall(r"// expect: (.*)", line) for marker in listed.split(",")
            ]
            expected.update((name, number, rule, confidence) for rule, confidence in markers if confidence != "low")
    found = kscan.scan(project, options=kscan.Options(cache=False, jobs=1))
    assert Counter((Path(f.path).name, f.line, f.rule, f.confidence) for f in found) == expected


@pytest.mark.parametrize(
    "mutate",
    [
        add_small_callers,
        add_small_launches_first,
        put_launches_in_a_last_branch,
        reorder_launchers,
        move_helpers_to_a_header,
    ],
)
def test_each_change_changes_something(mutate):
    files = {f"{path.parent.name}_{path.name}": path.read_text() for path in FIXTURES.glob("*/*.cu")}
    before = dict(files)
    mutate(files, random.Random(0))
    assert files != before
