"""Code that cannot be the first to fail is left out of the default report."""

import pytest

POOL = """
    struct Block {
      Block(LENGTH length, int dtype) { memory = torch::empty(length); }
      torch::Tensor memory;
    };
    struct Pool {
      Block& get(size_t length) {
        for (auto& block : blocks) if (is_idle(block)) return block;
        blocks.emplace_back(length, 0);
        return blocks.back();
      }
      std::vector<Block> blocks;
    };
    __global__ void clear(float* x, int cols) { x[blockIdx.x * cols] = 0; }
    void forward(Pool& pool, torch::Tensor input, size_t most, int rows, int cols) {
      Block& first = pool.get(most);
      Block& second = pool.get(2 * most);
      clear<<<rows, 1>>>(BUFFER.data_ptr<float>(), cols);
    }
"""


@pytest.mark.parametrize(
    ("length", "buffer", "reported"),
    [("int", "first.memory", False), ("int64_t", "first.memory", True), ("int", "input", True)],
)
def test_a_buffer_from_a_32_bit_allocator_is_the_allocators_fault(scan_files, length, buffer, reported):
    findings = scan_files({"k.cu": POOL.replace("LENGTH", length).replace("BUFFER", buffer)})
    assert any(finding.function == "clear" for finding in findings) == reported
    assert any(finding.rule == "size-narrowing" for finding in findings) == (length == "int")


@pytest.mark.parametrize(
    ("head", "buffer", "confidences"),
    [
        ("void unused(float* x", "x", []),
        ("void unused(at::Tensor x", "x.data_ptr<float>()", []),
        ("MY_API void unused(float* x", "x", ["medium"]),
    ],
)
def test_a_launcher_that_no_binding_could_name_is_dead(scan_files, head, buffer, confidences):
    code = f"""
        __global__ void clear(float* x, int cols) {{ x[blockIdx.x * cols] = 0; }}
        {head}, int rows, int cols) {{ clear<<<rows, 1>>>({buffer}, cols); }}
    """
    binding = 'int version() { return 1; }\nPYBIND11_MODULE(ext, m) { m.def("version", &version); }\n'
    assert [finding.confidence for finding in scan_files({"k.cu": code, "binding.cpp": binding})] == confidences
