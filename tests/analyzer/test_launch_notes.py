"""A launch finding points at the code that has to change."""

KERNEL = "__global__ void clear(float* out) { out[threadIdx.x] = 0; }\n"


def notes(scan_files, host):
    [finding] = scan_files({"k.cu": KERNEL + host}, target="cuda")
    assert finding.rule == "grid-limit"
    return {note.message: note.source.strip() for note in finding.related}


def test_the_grid_inside_a_macro(scan_files):
    host = """
#define START(T) \\
  do { \\
    clear<<<dim3(1, x.size(0)), 32>>>(x.data_ptr<T>()); \\
  } while (0)
#define START_FLOAT() START(float)
void f(at::Tensor x) { START_FLOAT(); }
"""
    assert notes(scan_files, host)["the grid is set here"].startswith("clear<<<dim3(1, x.size(0))")


def test_an_extent_from_a_variable(scan_files):
    host = """
void f(at::Tensor x) {
  int64_t tiles = x.size(0) / 4;
  dim3 grid(1, tiles);
  clear<<<grid, 32>>>(x.data_ptr<float>());
}
"""
    assert notes(scan_files, host) == {
        "the grid is set here": "dim3 grid(1, tiles);",
        "grid.y is computed here": "int64_t tiles = x.size(0) / 4;",
    }


def test_an_extent_that_is_assigned(scan_files):
    host = """
void f(at::Tensor x) {
  dim3 grid;
  grid.z = x.size(0);
  clear<<<grid, 32>>>(x.data_ptr<float>());
}
"""
    assert notes(scan_files, host)["grid.z is computed here"] == "grid.z = x.size(0);"
