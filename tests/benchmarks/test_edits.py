import pytest

pytest.importorskip("tree_sitter_cuda")

from benchmarks.edits import edit, kernel_files


def test_edits_land_inside_the_functions_of_files_that_people_write(tmp_path):
    kernel = "namespace a {\nstruct S { int x; };\n__global__ void k(int* p) { *p = 1; }\n}\n"
    (tmp_path / "written.cu").write_text(kernel)
    (tmp_path / "generated.cu").write_text("// This file is auto-generated.\n" + kernel)
    (tmp_path / "host.cu").write_text("void f() {}\n")
    [file] = kernel_files(tmp_path, 1)
    edit(file, 7)
    assert file.name == "written.cu"
    assert file.read_text() == kernel.replace("p) {", "p) {\n  const int edit_7 = 7 * 2;")
