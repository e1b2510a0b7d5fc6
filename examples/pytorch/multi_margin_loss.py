"""torch.nn.functional.multi_margin_loss with more than 2^31 elements of x (aten/src/ATen/native/cuda/MultiMarginLoss.cu:30)."""
import torch

X_SHAPE, TARGET_SHAPE = (10, 4100), (10,)
COPIES, CONTROL_COPIES, CHUNK = 54_997, 23_569, 13_421_772
BYTES_NEEDED, RESULT_BYTES = 4_800_000_000, 20


def run(copies):
    torch.manual_seed(0)
    x = torch.empty(X_SHAPE, dtype=torch.float16, device="cuda").uniform_(-1, 1).repeat(copies, 1)
    target = torch.tensor([1, 2, 1, 0, 2, 1, 2, 4, 3, 0], dtype=torch.int64, device="cuda").view(TARGET_SHAPE).repeat(copies)
    torch.full((copies * RESULT_BYTES,), 255, dtype=torch.uint8, device="cuda")  # so unwritten results show
    out = torch.nn.functional.multi_margin_loss(x, target, reduction="none")
    return [("out", out, 0)]


def check(copies):  # tiled inputs give tiled results
    for (name, want, dim), (_, got, _) in zip(run(1), run(copies)):
        tolerance = 0.02 * want.abs().max() if want.is_floating_point() else 0
        tiles = got.detach().unflatten(dim, (-1, want.size(dim))).movedim(dim, 0)
        for n, chunk in enumerate(tiles.split(CHUNK)):
            error = (chunk.float() - want.detach().float()).abs_()
            first = n * CHUNK + (error <= tolerance).flatten(1).all(1).int().argmin()
            assert error.max() <= tolerance, f"{name} is wrong in copy {first}, by up to {error.max():g}"


def test_multi_margin_loss():
    if torch.cuda.mem_get_info()[0] < BYTES_NEEDED:
        raise __import__("unittest").SkipTest(f"needs {BYTES_NEEDED / 2**30:.1f} GiB of free GPU memory")
    check(CONTROL_COPIES)
    check(COPIES)


if __name__ == "__main__":
    test_multi_margin_loss()
