"""Ways of writing kernels and launchers, each as a change to one faulty pair."""

import textwrap

import pytest

SOURCE = """
import functools
import math

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, stride, BLOCK: tl.constexpr):
{body}


{launcher}
"""
BODY = "tl.store(x_ptr + tl.program_id(0) * stride + tl.arange(0, BLOCK), 0.0)"
LAUNCH = "kernel[(x.shape[0],)](x, x.stride(0), x.shape[1])"


def source(*lines, body=BODY, head="def run(x):"):
    launcher = "\n    ".join((head, *(lines or [LAUNCH])))
    return {"a.py": SOURCE.format(body=textwrap.indent(textwrap.dedent(body).strip(), "    "), launcher=launcher)}


@pytest.mark.parametrize(
    "lines",
    [
        ["x = x.reshape(-1, x.size(-1))", LAUNCH],
        ["x = x.flatten(0, 1).contiguous()", LAUNCH],
        ["x = x.new_empty((*x.shape[:-1], 64)).view(-1, 64)", LAUNCH],
        ["*batch, cols = x.shape", "kernel[(math.prod(batch),)](x, cols, cols)"],
        ["rows, cols, one = *x.shape, 1", "kernel[rows, one](x, cols, cols)"],
        ["options = dict(stride=x.stride(0))", "options['BLOCK'] = x.size(1)", "kernel[(len(x),)](x, **options)"],
        ["chosen = kernel if x.is_cuda else None", LAUNCH.replace("kernel", "chosen")],
        [LAUNCH.replace("kernel", "torch.library.wrap_triton(kernel)")],
        ["kernel.run(x, x.stride(0), x.shape[1], grid=(x.shape[0],), warmup=False)"],
        ["with torch.cuda.device(x.device):", "    " + LAUNCH],
        ["x = x.t()", "kernel[(x.shape[1],)](x, x.stride(1), x.shape[0])"],
        ["rows = functools.reduce(lambda a, b: a * b, x.shape[:-1])", "kernel[(rows,)](x, x.size(-1), x.size(-1))"],
        ["rows = 1", "for size in x.shape[:-1]:", "    rows *= size", "kernel[(rows,)](x, x.size(-1), x.size(-1))"],
        ["tokens, heads, width = x.shape", "NH = tokens * heads", "kernel[(NH,)](x, width, width)"],
        [LAUNCH.replace("kernel", "{'a': kernel, 'b': kernel}[x.device.type]")],
        ["kernel[(-(-x.numel() // 1024),)](x, 1024, 1024)"],
    ],
    ids=lambda lines: lines[0][:40],
)
def test_a_launcher_is_followed(lines, scan):
    result = scan(source(*lines))
    assert [(f.confidence, f.entry) for f in result if f.rule == "index-overflow"] == [("high", "run")]


@pytest.mark.parametrize(
    "lines",
    [
        ["assert x.shape[0] * x.stride(0) <= torch.iinfo(torch.int32).max", LAUNCH],
        ["assert x.shape == (128, 4096)", LAUNCH],
        ["if x.numel() > 2**30:", "    return x", LAUNCH],
        ["_, _ = x.shape", "x = x[:1024]", LAUNCH],
        ["_, _ = x.shape", "x = x[:1].expand(1 << 20, -1)", LAUNCH],
        ["count = torch.cuda.get_device_properties(0).multi_processor_count", "kernel[(count,)](x, 4096, 4096)"],
    ],
    ids=lambda lines: lines[-2][:40],
)
def test_a_launcher_keeps_it_small(lines, scan):
    assert scan(source(*lines)).findings == ()


def test_two_real_numbers_may_differ(scan):
    body = f"if tl.load(x_ptr).to(tl.float32) == 0.0:\n    return\n{BODY}"
    assert [finding.rule for finding in scan(source(body=body))] == ["index-overflow"]


def test_a_method_sees_what_the_constructor_allocated(scan):
    body = "tl.store(x_ptr + tl.load(stride + tl.program_id(0)) * BLOCK + tl.arange(0, BLOCK), 0.0)"
    methods = ["def __init__(self, n):", "    self.table = torch.zeros(n, dtype=torch.%s)", "def run(self, x):"]
    text = source(*methods, "    kernel[(8,)](x, self.table, x.shape[1])", body=body, head="class Cache:")["a.py"]
    assert [len(scan({"a.py": text.replace("%s", dtype)})) for dtype in ("int32", "int64")] == [1, 0]


def test_a_block_pointer_multiplies_in_64_bits_but_its_base_does_not(scan):
    body = """
        row = tl.program_id(0)
        block = tl.make_block_ptr(%s, (1 << 30, BLOCK), (stride, 1), (%s, 0), (1, BLOCK), (1, 0))
        tl.store(block, 0.0)
    """
    assert scan(source(body=body % ("x_ptr", "row"))).findings == ()
    (finding,) = scan(source(body=body % ("x_ptr + row * stride", "row % 2")))
    assert [(edit.line, edit.text) for edit in finding.fix] == [(finding.line, ".to(tl.int64)")]


@pytest.mark.parametrize(
    "rest",
    [
        "tl.store(tl.make_block_ptr(x_ptr, (1 << 40,), (1,), (start,), (BLOCK,), (0,)), 0.0)",
        "if stride > 8:\n    start = tl.program_id(1)",
        "for i in range(4):\n    start = tl.load(x_ptr + start).to(tl.int32)",
        "tl.store(x_ptr, tl.rand(7, start))",
    ],
    ids=["block-offset", "branch", "loop", "random"],
)
def test_no_fix_is_offered_where_a_wider_value_would_not_compile(rest, scan):
    body = f"start = tl.program_id(0) * stride\ntl.store(x_ptr + start + tl.arange(0, BLOCK), 0.0)\n{rest}"
    (finding,) = scan(source(body=body))
    assert finding.fix == () and "Triton needs 32 bits" in finding.withheld
    assert "tl.int64" in finding.help


@pytest.mark.parametrize("scaled", ["grad * 2", "grad / x.shape[0]", "torch.special.i0(x) * 2 * grad"])
def test_arithmetic_that_is_passed_as_a_pointer_is_a_tensor(scaled, scan):
    walk = "at = x_ptr + tl.arange(0, BLOCK)\nfor _ in range(1 << 20):\n    tl.store(at, 0.0)\n    at += stride"
    launch, head = f"kernel[(x.shape[0],)]({scaled}, x.stride(0), 64)", "def run(x, grad):"
    assert scan(source(launch, body=walk, head=head)).findings == ()
    (finding,) = scan(source(launch, head=head))
    assert [edit.text for edit in finding.fix] == [".to(tl.int64)"]


def autotuned(blocks, launch, body):
    configs = ", ".join(f"triton.Config({{'BLOCK': {block}}})" for block in blocks)
    text = source(launch, body=body)["a.py"]
    return {"a.py": text.replace("@triton.jit", f"@triton.autotune([{configs}], key=[])\n@triton.jit")}


def test_an_autotuned_block_size_is_no_doubt(scan):
    launch = "kernel[lambda meta: (triton.cdiv(x.numel(), meta['BLOCK']),)](x, x.numel())"
    body = "at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\ntl.store(x_ptr + at, 0.0, mask=at < stride)"
    (finding,) = scan(autotuned((64, 1024), launch, body))
    assert (finding.confidence, finding.doubt) == ("high", "")


def test_a_fault_that_only_a_later_config_shows_is_medium(scan):
    launch = "kernel[lambda meta: (triton.cdiv(x.numel(), meta['BLOCK']),)](x, x.numel())"
    body = "if BLOCK > 512:\n    tl.store(x_ptr + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 0.0)"
    (finding,) = scan(autotuned((64, 1024), launch, body))
    assert finding.confidence == "medium" and "first autotuning config" in finding.doubt


def test_rows_wider_than_the_kernel_covers_lower_the_confidence(scan):
    (finding,) = scan(source("kernel[(min(x.shape[0], 1 << 20),)](x, x.stride(0), 8)"))
    assert (finding.confidence, "wider" in finding.doubt) == ("medium", True)


@pytest.mark.parametrize(
    ("lines", "outcome"),
    [
        (["assert x.is_contiguous() and x.numel() < 2**31", "rows, cols = x.shape", LAUNCH], "safe"),
        (["assert x.numel() < 2**31", "rows, cols = x.shape", LAUNCH], "undecided"),
        (["rows, cols = x.shape", LAUNCH], "fault"),
    ],
    ids=["dense", "strided", "unchecked"],
)
def test_a_check_of_the_count_proves_only_a_dense_tensor_safe(lines, outcome, scan):
    assert [site.outcome for site in scan(source(*lines), audit=True).sites if site.code.endswith("stride")] == [
        outcome
    ]


def test_a_callers_check_does_not_make_a_public_launcher_safe(scan):
    files = source("rows, cols = x.shape", LAUNCH)
    files["a.py"] += "\ndef checked(x):\n    assert x.is_contiguous() and x.numel() < 2**31\n    run(x)\n"
    causes = [site.cause for site in scan(files, audit=True).sites if site.code.endswith("stride")]
    assert causes == ["caller"]


def test_the_launch_limit_is_that_of_the_target(scan):
    files = source("kernel[(x.shape[0],)](x, 1, 1, num_warps=8)")
    assert "hip-launch-overflow" in {finding.rule for finding in scan(files, target="rocm")}
    assert "hip-launch-overflow" not in {finding.rule for finding in scan(files)}


def overflows(result):
    return [(finding.confidence, finding.entry) for finding in result if finding.rule == "index-overflow"]


def test_a_kernel_may_be_compiled_and_tuned_by_calls(scan):
    text = source("kernel[(x.shape[0],)](x, x.stride(0))")["a.py"].replace("@triton.jit\n", "")
    text += "kernel = triton.jit(kernel)\nkernel = triton.heuristics({'BLOCK': lambda args: args['stride']})(kernel)\n"
    assert overflows(scan({"a.py": text})) == [("high", "run")]


def test_an_argument_may_be_a_whole_shape(scan):
    lines = "x = torch.empty(shape)", "kernel[(triton.cdiv(math.prod(shape), 1024),)](x, 1024, 1024)"
    assert overflows(scan(source(*lines, head="def run(shape):"))) == [("high", "run")]


def test_groups_of_elements_are_not_taken_to_have_one_each(scan):
    lines = "assert x.size(-1) % self.group == 0", "kernel[(x.numel() // self.group,)](x, self.group, self.group)"
    (finding,) = [f for f in scan(source(*lines, head="class Op:\n  def run(self, x):")) if f.rule == "index-overflow"]
    assert finding.witness.values["self.group"] >= 32


def test_an_annotation_may_name_a_dtype_in_another_way(scan):
    text = source()["a.py"].replace("stride, BLOCK:", "stride: WIDE, BLOCK:") + "WIDE = tl.int64\n"
    assert not overflows(scan({"a.py": text}))


def test_a_test_for_32_bits_that_is_not_understood_lowers_the_confidence(scan):
    test = "assert sum((size - 1) * step for size, step in zip(x.shape, x.stride())) < 2**31"
    assert overflows(scan(source(test, LAUNCH), min_confidence="low")) == [("low", "run")]


def test_a_program_id_from_outside_the_tree_may_be_wider(scan):
    text = "import extension\n" + source(body=BODY.replace("tl.program_id", "extension.program_id"))["a.py"]
    assert overflows(scan({"a.py": text})) == [("medium", "run")]


@pytest.mark.parametrize("head", ["if stride > 1:", "for _ in range(stride):"])
def test_a_variable_may_change_type_once_its_block_has_ended(head, scan):
    block = f"{head}\n    at = {{}}\n    tl.store(x_ptr + at + tl.arange(0, BLOCK), 0.0)\n"
    result = scan(source(body=block.format("stride // 2") + block.format("tl.program_id(0) * stride")))
    assert [bool(finding.fix) for finding in result] == [True]


@pytest.mark.parametrize("loop", ["while n < 64:", "for _ in range(6):", "while n < x.size(1):"])
def test_a_list_that_a_loop_builds_is_not_taken_to_be_empty(loop, scan):
    lines = "sizes, n = [], 1", loop, "    sizes.append(n)", "    n *= 2", "if len(sizes) == 6:", "    " + LAUNCH
    assert [entry for _, entry in overflows(scan(source(*lines)))] == ["run"]


def test_a_padded_count_of_rows_is_a_size(scan):
    lines = "x = x.new_empty((align(len(x)), 4096))", LAUNCH
    assert overflows(scan(source(*lines))) == [("medium", "run")]


def test_an_index_that_is_rounded_from_a_real_number_is_a_guess(scan):
    body = BODY.replace("tl.program_id(0)", "(tl.program_id(0) * 0.01).to(tl.int32)")
    assert overflows(scan(source(body=body))) == [("medium", "run")]


@pytest.mark.parametrize(("grid", "confidence"), [("x.numel()", "high"), ("x.size(0) * x.size(1)", "low")])
def test_two_billion_programs_take_one_for_each_element_or_rows_of_next_to_none(grid, confidence, scan):
    lines = "assert x.dim() == 3 and x.size(2) <= 8", f"kernel[({grid},)](x, 1, 1)"
    result = scan(source(*lines), min_confidence="low")
    assert [finding.confidence for finding in result if finding.rule == "grid-limit"] == [confidence]


@pytest.mark.parametrize(
    "body",
    [
        "tl.store(x_ptr + outside.swizzle(tl.program_id(0) * stride), 0.0)",
        "tl.store(outside.start_of(x_ptr) + tl.program_id(0) * stride, 0.0)",
        "outside.put(x_ptr, tl.program_id(0) * stride)",
    ],
)
def test_an_offset_that_goes_through_unread_code_is_not_safe(scan, body):
    files = source("kernel[(min(x.shape[0], 1 << 30),)](x, x.stride(0), 128)", body=body)
    files["a.py"] = files["a.py"].replace("import math", "import outside")
    assert scan(files).summary.kernels_safe == 0
