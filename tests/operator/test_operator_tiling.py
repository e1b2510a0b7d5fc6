import functools

import pytest

from kscan_validate.operator import drafts
from kscan_validate.operator.cases import INTEGER, Axis, Experiment
from kscan_validate.operator.example import Example, demands_of
from kscan_validate.operator.plan import Target
from kscan_validate.operator.script import Size, load_script, load_steps, write_script

torch = pytest.importorskip("torch")
functional = torch.nn.functional

from kscan_validate.operator import samples  # noqa: E402
from kscan_validate.operator.capture import Indescribable, describe, describe_recorded  # noqa: E402
from kscan_validate.operator.direct import direct_backward  # noqa: E402
from kscan_validate.operator.extra_samples import EXTRA_SAMPLES, Sized  # noqa: E402
from kscan_validate.operator.observations import Launch  # noqa: E402
from kscan_validate.operator.samples import cases_of  # noqa: E402
from kscan_validate.operator.tiling import find_axes, with_best_reference, with_reference  # noqa: E402
from kscan_validate.recorded.ties import with_ties  # noqa: E402

pytestmark = pytest.mark.usefixtures("torch")
BATCH = (("x", 0),)


def case(function, *args, **kwargs):
    return cases_of([lambda: function(*args, **kwargs)])[0]


def test_a_wrapped_call_is_described_by_its_public_name():
    described = case(lambda x: functional.pad(x, (1, 2), mode="reflect"), torch.randn(2, 3, 5))
    assert (described.function, described.arguments) == ("torch.nn.functional.pad", '{x}, ({0}, {1}), mode="reflect"')


def test_a_dim_argument_is_varied():
    cases = cases_of([lambda x=torch.randn(2, 3, 4): torch.cummax(x, 1)])  # noqa: B008
    assert {item.arguments for item in cases} == {"{x}, 0", "{x}, 1", "{x}, -1"}


@pytest.mark.parametrize("argument", [object(), 'a"b', torch.zeros(0), torch.eye(2).to_sparse()])
def test_an_argument_that_no_script_can_hold_is_refused(argument):
    with pytest.raises(Indescribable):
        describe("torch.neg", torch.neg, (argument,), {})


def test_arguments_that_share_an_axis_are_tiled_together_despite_equal_sizes():
    loss = case(functional.multi_margin_loss, torch.randn(5, 5), torch.tensor([3, 0, 4, 1, 1]), reduction="none")
    assert find_axes(loss, "cpu") == [Axis((("x", 0), ("target", 0)), True), Axis((("x", 1),), False)]


def test_a_size_passed_as_a_number_joins_its_axis():
    norm = case(functional.layer_norm, torch.randn(3, 8), (8,), torch.randn(8))
    assert {("x", 1), ("weight", 0), (INTEGER, 0)} in [set(axis.slots) for axis in find_axes(norm, "cpu")]


def test_a_sized_sample_ties_unequal_sizes_and_its_tile_is_large_where_the_example_is():
    def pool(n, h, w):
        return functools.partial(functional.adaptive_max_pool2d, torch.rand(n, 2, h, 3 * w), (h, 2 * w))

    (pooled,) = cases_of([Sized(pool)])
    axes = find_axes(pooled, "cpu")
    assert axes == [Axis(BATCH, True), Axis((("x", 2), (INTEGER, 0)), True), Axis((("x", 3), (INTEGER, 1)), True)]
    shapes = {"gradOutput": (1, 1, 2**16, 2**16)}
    example = Example(entry="", shapes=shapes, demands=demands_of(shapes, 2**31 - 1, counts_elements=True))
    assert not drafts.tiles_like(example, pooled, axes, axes[0])
    tile = drafts.tiles_like(example, pooled, axes, axes[1])[0]
    assert (tile.inputs[0].shape, tile.integers) == ((1, 2, 3, 3 * 2**15), (3, 2**16))


@pytest.mark.parametrize("source", EXTRA_SAMPLES)
def test_every_sized_sample_is_a_valid_call_whose_sizes_all_change_something(source):
    sized = [call for call in source() if isinstance(call, Sized)]
    cases = cases_of(sized)
    assert len(cases) == len(sized)
    assert all(all(each.ties) for each in cases)


def test_recorded_calls_show_which_sizes_go_together_and_which_is_one_longer():
    def call(batch, length, width):
        logits, tokens = torch.rand(batch, length + 1, width), torch.rand(batch, length)
        return describe_recorded("f", ["logits", "tokens"], [logits, tokens], {})

    first, _ = with_ties([call(4, 4, 4), call(2, 7, 4)])
    assert set(map(frozenset, first.ties)) == {frozenset({("logits", dim), ("tokens", dim)}) for dim in (0, 1)}
    inputs = load_steps(Experiment(case=first, axis=(("logits", 1), ("tokens", 1))), "cpu")[0](5)
    assert [tuple(tensor.shape) for tensor in inputs.values()] == [(4, 21, 4), (4, 20)]


def test_offsets_are_never_resized():
    bag = case(functional.embedding_bag, torch.tensor([4, 1, 3, 0, 2]), torch.randn(6, 4), torch.tensor([0, 2, 3]))
    assert not any(owner == "offsets" for axis in find_axes(bag, "cpu") for owner, _ in axis.slots)


def test_only_results_that_tile_become_the_reference():
    scan = case(torch.cummax, torch.randn(3, 7), 1)
    results = with_reference(Experiment(case=scan, axis=BATCH), "cpu").results
    assert [(result.expression, result.dim) for result in results] == [("out[0]", 0), ("out[1]", 0)]
    assert with_reference(Experiment(case=scan, axis=(("x", 1),)), "cpu") is None


def test_a_gradient_that_sums_over_the_copies_grows_with_them():
    linear = case(functional.linear, torch.randn(3, 7), torch.randn(4, 7))
    summed = with_reference(Experiment(case=linear, axis=BATCH, wrt=("weight",)), "cpu")
    assert summed.laws == {"sums"}
    load_script(write_script(summed, Size(copies=9, control_copies=4, bytes=0, result_bytes=8), "cpu"))["check"](9)
    assert ("grad", 0) in with_reference(Experiment(case=linear, axis=BATCH, wrt=("x",)), "cpu").axis


def test_a_maximum_over_the_copies_is_checked_with_all_but_the_last_at_zero():
    marked = with_best_reference(Experiment(case=case(torch.amax, torch.randn(3, 7)), axis=BATCH), "cpu")
    assert (marked.marked, marked.laws, marked.shows_misplaced_rows) == ("x", {"last"}, True)
    text = write_script(marked, Size(copies=9, control_copies=4, bytes=0, result_bytes=8), "cpu")
    load_script(text)["check"](9)
    with pytest.raises(AssertionError, match="out is wrong"):
        load_script(text.replace("torch.amax(x)", "torch.amax(x[:12])"))["check"](9)


def test_a_result_that_the_marked_input_does_not_move_is_no_reference():
    unmoved = case(torch.Tensor.new_ones, torch.randn(3, 7), (1,))
    assert not with_best_reference(Experiment(case=unmoved, axis=BATCH), "cpu").shows_misplaced_rows


def test_an_axis_that_does_not_tile_is_checked_with_constant_inputs():
    pad = Experiment(case=case(functional.pad, torch.randn(2, 3, 5), (1, 2), mode="reflect"), axis=(("x", 2),))
    assert with_reference(pad, "cpu") is None
    constant = with_reference(Experiment(case=pad.case, axis=pad.axis, constant=True), "cpu")
    script = load_script(write_script(constant, Size(copies=9, control_copies=4, bytes=0, result_bytes=8), "cpu"))
    script["check"](9)
    assert script["run"](9)[0][1].tolist() == [0.5, 0.5]


def test_a_backward_operator_can_be_called_without_its_forward():
    pool = case(functional.adaptive_avg_pool2d, torch.randn(3, 2, 6, 6), (2, 2))
    public = with_reference(Experiment(case=pool, axis=BATCH, wrt=("x",)), "cpu")
    launch = Launch(kernel="k", operators=("_adaptive_avg_pool2d_backward",), backward=True)
    direct = direct_backward(public, launch, "cpu")
    assert direct.case.function == "torch.ops.aten._adaptive_avg_pool2d_backward"
    assert set(direct.axis) == {("grad_output", 0), ("x", 0)}


def test_tiles_follow_the_witness_first_and_have_an_odd_factor():
    softmax = case(torch.softmax, torch.randn(4, 6), 1)
    axes = find_axes(softmax, "cpu")
    tiles = list(
        drafts.tiles(
            softmax, axes, axes[0], Target(kernels=(), operators=(), goal="threads", limit=1, shapes=((2**23, 267),))
        )
    )
    assert (tiles[0][0].inputs[0].shape, tiles[0][1]) == ((12, 267), True)
    assert {tile.inputs[0].shape[1] % 4 == 0 for tile, _ in tiles[1:]} == {True, False}


def test_a_script_with_the_most_inputs_stays_under_forty_lines():
    stack = case(torch.stack, [torch.randn(3, 5) for _ in range(7)], 0)
    names = [item.name for item in stack.inputs]
    draft = Experiment(case=stack, axis=tuple((name, 0) for name in names), wrt=("tensors",), without_cudnn=True)
    size = Size(copies=9, control_copies=4, bytes=2**33, result_bytes=8)
    assert len(write_script(with_reference(draft, "cpu"), size, "cuda", "headline").splitlines()) < 40


def test_a_refused_launch_does_not_count_as_a_lost_device(monkeypatch):
    def refuse(x):
        raise RuntimeError("CUDA error: invalid argument\nCompile with DSA to enable device-side assertions.")

    described = case(torch.neg, torch.randn(3, 5))
    monkeypatch.setattr(torch, "neg", refuse)
    assert find_axes(described, "cpu") == []


def test_samples_that_fail_to_load_keep_their_error_and_the_cases_before_it(monkeypatch):
    def source():
        yield lambda x=torch.randn(3, 5): torch.neg(x)  # noqa: B008
        raise RuntimeError("needs a GPU")

    monkeypatch.setattr(samples, "_sources", lambda: {"neg": source})
    cases, error = samples.sample_cases("neg")
    assert ([item.function for item in cases], error) == (["torch.neg"], "RuntimeError: needs a GPU")
