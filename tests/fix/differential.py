"""Run generated kernels on the host, before and after `--fix`, and compare the results.

python -m tests.fix.differential COUNT [FIRST_SEED]
"""

import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tests.fix.kernels import INPUTS, kernel

# Any 32-bit offset from a buffer, signed or not, falls in memory that is reserved and not readable.
HOST = """
#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <sys/mman.h>
#define __global__
#define __device__
struct { unsigned x; } blockIdx, threadIdx, blockDim, gridDim;
#define LAUNCH(blocks, threads) \\
  for (gridDim.x = blocks, blockDim.x = threads, blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) \\
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x)
#define EXTREMES(R, A, B) \\
  R min(A a, B b) { return (R)a < (R)b ? a : b; } R max(A a, B b) { return (R)a < (R)b ? b : a; }
#define AS_IN_CUDA(T) EXTREMES(T, T, T) EXTREMES(unsigned T, unsigned T, unsigned T) \\
  EXTREMES(unsigned T, T, unsigned T) EXTREMES(unsigned T, unsigned T, T)
AS_IN_CUDA(int) AS_IN_CUDA(long) AS_IN_CUDA(long long) EXTREMES(float, float, float)
sigjmp_buf crashed;
float* buffer() {
  char* middle = (char*)mmap(0, 1l << 36, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) + (1l << 35);
  mprotect(middle, 4096, PROT_READ | PROT_WRITE);
  return (float*)middle;
}
float *in = buffer(), *out = buffer();
template <class Run> void show(int number, Run run, int cols, int shift, int pitch) {
  float total = 0;
  for (int i = 0; i < 1024; ++i) in[i] = i + 0.75f, out[i] = 0;
  for (int signal : {SIGSEGV, SIGBUS, SIGFPE}) std::signal(signal, [](int) { siglongjmp(crashed, 1); });
  if (sigsetjmp(crashed, 1)) return;
  run(in, out, &total, 4, cols, shift, pitch, 2246822519u);
  double digest = 0;
  for (int i = 0; i < 1024; ++i) digest += out[i] * (i + 1.0);
  printf("%d,%d,%d %a,%a\\n", number, cols, shift, total, digest);
}
"""
BATCH = 100


@dataclass
class Outcome:
    changed: int = 0  # kernels
    compared: int = 0  # runs of those that were right before
    differences: list[str] = field(default_factory=list)


def results(sources, folder):
    """By kernel and input. A run that crashes has none."""
    code = "".join(re.sub(r"(kernel_\d+)<<<(.*?)>>>", r"LAUNCH(\2) \1", text) for text in sources.values())
    calls = "".join(f"show({seed}, run_{seed}, {a}, {b}, {c});\n" for seed in sources for a, b, c in INPUTS)
    (folder / "host.cc").write_text(f"{HOST}{code}int main() {{\n{calls}}}\n")
    flags = ["-std=c++17", "-fwrapv", "-Werror=narrowing", "-Werror=format"]
    built = subprocess.run(["g++", *flags, "host.cc", "-o", "host"], cwd=folder, capture_output=True, text=True)
    assert built.returncode == 0, re.findall(r".*error.*\n.*", built.stderr)
    lines = subprocess.run(["./host"], cwd=folder, capture_output=True, text=True, check=True, timeout=60).stdout
    return dict(line.split() for line in lines.splitlines())


def compare(seeds, folder, outcome):
    tree = folder / "tree"
    tree.mkdir()
    before = {seed: "#include <cstdint>\n" + kernel(seed) for seed in seeds}
    for seed, text in before.items():
        (tree / f"{seed}.cu").write_text(text)
    command = [sys.executable, "-m", "kscan", "--fix", "--min-confidence", "low", "-j1", "."]
    done = subprocess.run(command, cwd=tree, capture_output=True, text=True)
    assert done.returncode in (0, 1) and "kscan failed" not in done.stdout, done.stdout + done.stderr
    after = {seed: text for seed in seeds if (text := (tree / f"{seed}.cu").read_text()) != before[seed]}
    old, new = results({seed: before[seed] for seed in after}, folder), results(after, folder)
    outcome.changed += len(after)
    outcome.compared += len(old)
    outcome.differences += [run for run in old if new.get(run) != old[run]]


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    total = Outcome()
    for start in range(first, first + count, BATCH):
        with tempfile.TemporaryDirectory() as scratch:
            compare(range(start, min(start + BATCH, first + count)), Path(scratch), total)
    print(f"{count} kernels, {total.changed} changed, {total.compared} runs compared; differences: {total.differences}")
    sys.exit(bool(total.differences))
