import pytest

import kscan

SCALE = """
    __global__ void scale(float* out, int cols) {
      int row = blockIdx.x;
      out[row * cols + threadIdx.x] *= 2;
    }
    void launch(at::Tensor x) {
      %s
      scale<<<x.size(0), 256>>>(x.data_ptr<float>(), x.size(1));
    }
"""


def test_a_witness_is_a_shape_that_just_passes_the_limit(scan_files):
    (finding,) = scan_files({"scale.cu": SCALE % ""})
    rows, cols = finding.witness.shapes["x"]
    assert (finding.rule, finding.confidence, finding.line, finding.function) == ("index-overflow", "high", 4, "scale")
    assert finding.witness.reaches == (rows - 1) * cols >= 2**31
    assert finding.witness.bytes == 4 * rows * cols < 1.01 * 2**33


def test_a_witness_passes_the_hosts_checks(scan_files):
    (finding,) = scan_files({"scale.cu": SCALE % "TORCH_CHECK(x.size(1) % 24 == 0 && x.size(1) <= 1000);"})
    rows, cols = finding.witness.shapes["x"]
    assert cols % 24 == 0 and cols <= 1000 and (rows - 1) * cols >= 2**31


@pytest.mark.parametrize(
    ("guard", "models"),
    [
        ("// kscan: assume(x.numel() < 1000000)", {}),
        ("DEMAND(7, x.numel() < 1000000);", {"guards": {"DEMAND": 1}}),
        ("TORCH_CHECK(volume(x) < 1000000);", {"calls": {"volume": "numel"}}),
        ("TORCH_CHECK(x.size(0) < 1000); int64_t width = x.size(1);", {"bounds": {"width": 4096}}),
    ],
)
def test_a_project_can_state_what_bounds_its_sizes(scan_files, guard, models):
    assert scan_files({"scale.cu": SCALE % guard}, models=models) == ()


def test_a_check_that_is_not_understood_lowers_the_confidence(scan_files):
    (finding,) = scan_files({"scale.cu": SCALE % "validate_shape(x);"})
    assert finding.confidence == "medium"
    assert "validate_shape" in finding.doubt


def test_bad_arguments_name_their_cause(tmp_path):
    with pytest.raises(kscan.KscanError, match="does not exist"):
        kscan.scan([tmp_path / "absent.cu"])
    with pytest.raises(kscan.KscanError, match="did you mean `grid-limit`"):
        kscan.scan([tmp_path], select=["grid-limits"])
    with pytest.raises(kscan.KscanError, match="did you mean `numel`"):
        kscan.scan([tmp_path], options=kscan.Options(models={"calls": {"volume": "numels"}}))
