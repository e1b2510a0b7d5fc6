import kscan
from kscan.cpp.fix import widening

SOURCE = """
__global__ void fill(float* out, int cols) {
  int row = blockIdx.x;
  out[row * cols + threadIdx.x] = 1;
}
static __global__ void unused(float* out, int cols) {
  int row = blockIdx.x;
  out[row * cols + threadIdx.x] = 2;
}
void run(float* out, int rows, int cols) { fill<<<rows, 256>>>(out, cols); }
"""


def test_a_hidden_finding_gets_its_edits_only_when_it_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setenv("KSCAN_CACHE_DIR", str(tmp_path / "cache"))
    (source := tmp_path / "k.cu").write_text(SOURCE)
    planned, widen = [], widening.widen
    monkeypatch.setattr(widening, "widen", lambda *given: planned.append(given[1].site.function.name) or widen(*given))

    first = kscan.scan(source)
    assert (planned, first.summary.hidden) == (["fill"], 1)
    every = kscan.scan(source, min_confidence="low")
    assert [bool(finding.fix and finding.help) for finding in every] == [True, True]
    planned.clear()
    assert (kscan.scan(source), kscan.scan(source, min_confidence="low")) == (first, every)
    assert planned == []
