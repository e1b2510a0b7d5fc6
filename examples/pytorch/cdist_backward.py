"""torch.cdist backward with a temporary buffer of about 8.0 GiB (aten/src/ATen/native/cuda/DistanceKernel.cu:146)."""
import torch

X1_SHAPE, X2_SHAPE, GRAD_SHAPE = (6, 44, 44, 88), (44, 88, 88), (6, 44, 44, 88)
COPIES, CONTROL_COPIES, CHUNK = 26, 10, 131
BYTES_NEEDED, RESULT_BYTES = 12_200_000_000, 8_177_664


def run(copies):
    torch.manual_seed(0)
    x1 = torch.empty(X1_SHAPE, dtype=torch.float32, device="cuda").uniform_(-2, -1).repeat(copies, 1, 1, 1).requires_grad_()
    x2 = torch.empty(X2_SHAPE, dtype=torch.float32, device="cuda").uniform_(-1, 1)
    grad = torch.empty(GRAD_SHAPE, dtype=torch.float32, device="cuda").uniform_(-1, 1).repeat(copies, 1, 1, 1)
    torch.full((copies * RESULT_BYTES,), 255, dtype=torch.uint8, device="cuda")  # so unwritten results show
    out = torch.cdist(x1, x2, p=3.0, compute_mode="use_mm_for_euclid_dist")
    out.backward(grad)
    return [("out", out, 0), ("x1.grad", x1.grad, 0)]


def check(copies):  # tiled inputs give tiled results
    for (name, want, dim), (_, got, _) in zip(run(1), run(copies)):
        tolerance = 0.02 * want.abs().max() if want.is_floating_point() else 0
        tiles = got.detach().unflatten(dim, (-1, want.size(dim))).movedim(dim, 0)
        for n, chunk in enumerate(tiles.split(CHUNK)):
            error = (chunk.float() - want.detach().float()).abs_()
            first = n * CHUNK + (error <= tolerance).flatten(1).all(1).int().argmin()
            assert error.max() <= tolerance, f"{name} is wrong in copy {first}, by up to {error.max():g}"


def test_cdist_backward():
    if torch.cuda.mem_get_info()[0] < BYTES_NEEDED:
        raise __import__("unittest").SkipTest(f"needs {BYTES_NEEDED / 2**30:.1f} GiB of free GPU memory")
    check(CONTROL_COPIES)
    check(COPIES)


if __name__ == "__main__":
    test_cdist_backward()
