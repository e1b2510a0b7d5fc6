"""Small calls to operators, or with options, that OpInfo lacks. They hold no size that triggers anything."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn import functional

Calls = Iterator[Callable[[], object]]


def _real(*shape: int) -> torch.Tensor:
    return torch.linspace(-1, 1, torch.Size(shape).numel()).view(shape).requires_grad_()


def _positive(*shape: int) -> torch.Tensor:
    return torch.rand(shape)


def _index(bound: int, *shape: int) -> torch.Tensor:
    return torch.arange(torch.Size(shape).numel()).view(shape) % bound


def _call(function: Any, *args: object, **kwargs: object) -> Callable[[], object]:
    return functools.partial(function, *args, **kwargs)


def _normalizations() -> Calls:
    yield _call(torch._weight_norm, _real(3, 8), _real(3, 1), 0)
    yield _call(torch._weight_norm, _real(8, 3), _real(1, 3), 1)
    x, mean, invstd = _real(3, 5, 4, 6), _real(5), _positive(5)
    yield _call(torch.batch_norm_stats, x, 1e-5)
    yield _call(torch.batch_norm_elemt, x, _real(5), _real(5), mean, invstd, 1e-5)
    yield _call(torch.batch_norm_backward_reduce, x, x, mean, invstd, _real(5), True, True, True)
    count = torch.full((1,), 72, dtype=torch.int32)
    yield _call(torch.batch_norm_backward_elemt, x, x, mean, invstd, _real(5), _real(5), _real(5), count)


def _recurrent_cells() -> Calls:
    yield _call(torch.ops.aten._thnn_fused_lstm_cell, _real(3, 32), _real(3, 32), _real(3, 8))
    yield _call(torch.ops.aten._thnn_fused_gru_cell, _real(3, 24), _real(3, 24), _real(3, 8))


def _convolutions() -> Calls:
    yield _call(functional.conv2d, _real(3, 4, 8, 10), _real(4, 1, 3, 3), groups=4)
    yield _call(functional.conv3d, _real(3, 4, 6, 8, 10), _real(4, 1, 3, 3, 3), groups=4)
    yield _call(functional.conv3d, _real(3, 2, 6, 8, 10), _real(4, 2, 3, 3, 3), dilation=2)


def _pooling() -> Calls:
    # Windows that overlap, and windows that do not, have different backward kernels.
    for size in (2, 3):
        for kind, rank in itertools.product(("avg", "max"), (2, 3)):
            yield _call(getattr(functional, f"adaptive_{kind}_pool{rank}d"), _real(3, 5, *[8] * rank), (size,) * rank)
    for stride in (1, 2, 3):
        yield _call(functional.avg_pool3d, _real(3, 5, 9, 9, 9), 3, stride)


def _losses() -> Calls:
    for x, target in ((_real(3, 8), _index(8, 3)), (_real(3, 8, 5, 6), _index(8, 3, 5, 6))):
        yield _call(functional.nll_loss, x, target, reduction="none")
    lengths = torch.full((3,), 12), torch.full((3,), 4)
    yield _call(functional.ctc_loss, _real(12, 3, 6) - 2, _index(5, 3, 4) + 1, *lengths, reduction="none")
    yield _call(functional.multi_margin_loss, _real(3, 8), _index(8, 3), reduction="none")
    yield _call(functional.multilabel_margin_loss, _real(3, 8), _index(8, 3, 8), reduction="none")


def _lookups() -> Calls:
    indices, table = _index(10, 3, 4), _real(10, 8)
    yield _call(functional.embedding_bag, indices, table, mode="sum", per_sample_weights=_real(3, 4))
    yield _call(functional.embedding_bag, indices, table, mode="max")
    yield _call(functional.embedding, indices, table)
    yield _call(functional.embedding, indices, table.detach(), max_norm=1.0)
    yield _call(torch.repeat_interleave, _real(3, 8), _index(2, 3) + 1, 0)
    yield _call(torch.segment_reduce, _real(3, 8, 5), "sum", lengths=torch.full((3, 2), 4), axis=1, unsafe=True)


def _attention() -> Calls:
    yield _call(torch._masked_softmax, _real(3, 5, 8), _index(2, 3, 5, 8).bool(), 2, 2)
    yield _call(torch._transform_bias_rescale_qkv, _real(3, 5, 48), _real(48), 2)
    query = _real(3, 2, 24, 32).half()
    yield _call(torch.ops.aten._scaled_dot_product_flash_attention, query, query, query)
    yield _call(torch.ops.aten._scaled_dot_product_efficient_attention, query, query, query, None, True)


def _tensor_lists() -> Calls:
    x, y, z = (_real(3, 8).detach() + offset for offset in range(3))
    yield _call(torch._foreach_copy_, [x.clone()], [y.half()])
    yield _call(torch._foreach_zero_, [x.clone()])
    yield _call(torch._foreach_add, [x], [y])
    yield _call(torch._foreach_lerp, [x], [y], [z])
    yield _call(torch._foreach_max, [x])
    yield _call(torch._foreach_norm, [x], float("inf"))
    options = {"weight_decay": 0.0, "momentum": 0.0, "lr": 0.5, "dampening": 0.0, "nesterov": False}
    yield _call(torch._fused_sgd_, [x.clone()], [y], [], **options, maximize=False, is_first_step=False)


def _random() -> Calls:
    for function in (torch.poisson, torch._standard_gamma, torch.bernoulli):
        yield _call(function, _positive(3, 8))
    yield _call(torch.multinomial, _positive(3, 8), 5, True)
    yield _call(torch.native_dropout, _real(3, 8), 0.5, True)


def _compressed_indices() -> Calls:
    yield _call(torch._convert_indices_from_coo_to_csr, _index(1, 12), 5)


EXTRA_SAMPLES: tuple[Callable[[], Calls], ...] = (
    _normalizations,
    _recurrent_cells,
    _convolutions,
    _pooling,
    _losses,
    _lookups,
    _attention,
    _tensor_lists,
    _random,
    _compressed_indices,
)
