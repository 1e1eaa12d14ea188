"""The custom ops, against PyTorch's own fake quantization."""

import pytest
import torch

import qfuse
from qfuse.torch import fake_quantize

SHAPES = [((3, 5, 7, 11), 1), ((70, 9), 0), ((300, 700), 1), ((2, 3, 40000), 1)]


def sample(shape, channels):
    """Scales are powers of two, so that PyTorch's reciprocal is exact."""
    torch.manual_seed(0)
    scale = 2.0 ** torch.randint(-4, 0, [channels])
    tensors = torch.randn(shape) * 2, scale, torch.randint(-3, 4, [channels]).float()
    return [tensor.requires_grad_() for tensor in tensors]


def assert_same(ours, theirs, operands):
    outer = torch.randn_like(theirs)
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    gradients = [torch.autograd.grad(y, operands, outer) for y in (ours, theirs)]
    torch.testing.assert_close(gradients[0][0], gradients[1][0], atol=0, rtol=0)
    torch.testing.assert_close(gradients[0][1:], gradients[1][1:], atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_fixed_ranges(shape, axis):
    x, scale, zero = sample(shape, shape[axis])
    scale, zero = scale.detach(), zero.detach()
    theirs = torch.fake_quantize_per_channel_affine(x, scale, zero.int(), axis, -8, 7)
    assert_same(fake_quantize(x, scale, zero, axis=axis, low=-8, high=7), theirs, [x])
    theirs = torch.fake_quantize_per_tensor_affine(x, 0.125, 3, 0, 31)
    ours = fake_quantize(x, torch.tensor(0.125), torch.tensor(3), low=0, high=31)
    assert_same(ours, theirs, [x])


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_learned_ranges(shape, axis, relu):
    for channels in shape[axis], 1:
        x, *grid = operands = sample(shape, channels)
        # PyTorch's per-tensor backward pass takes a negative zero point for the next higher.
        grid[1].data = grid[1].data.abs() if channels == 1 else grid[1].data
        given = x.relu() if relu else x
        theirs = (
            torch._fake_quantize_learnable_per_channel_affine(given, *grid, axis, -8, 7)
            if channels > 1
            else torch._fake_quantize_learnable_per_tensor_affine(given, *grid, -8, 7)
        )
        assert_same(fake_quantize(x, *grid, axis=axis, low=-8, high=7, relu=relu), theirs, operands)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_a_device_without_kernels_gets_the_same(shape, axis, relu, monkeypatch):
    operands = sample(shape, shape[axis])
    options = {"axis": axis, "low": -8, "high": 7, "relu": relu}
    theirs = fake_quantize(*operands, **options)
    monkeypatch.setattr("qfuse.torch._ops._has_kernels", lambda device: False)
    monkeypatch.delattr("qfuse._core.fake_quantize")
    ours = fake_quantize(*operands, **options)
    monkeypatch.undo()
    outer = torch.randn_like(theirs)
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    gradients = [torch.autograd.grad(y, operands, outer) for y in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=5e-3, rtol=1e-4)


def test_other_scales_differ_only_at_ties():
    x, scale = torch.randn(1_000_000) * 9, 0.1
    ours = fake_quantize(x, torch.tensor(scale))
    differs = ours != torch.fake_quantize_per_tensor_affine(x, scale, 0, -128, 127)
    assert ((x[differs].double() / scale % 1 - 0.5).abs() < 1e-4).all()
    torch.testing.assert_close(ours, (x / torch.tensor(scale)).round().clamp(-128, 127) * scale)


def test_layouts():
    x, scale, _ = sample((2, 6, 5, 4), 6)
    wanted = fake_quantize(x, scale, axis=1)
    last = fake_quantize(x.contiguous(memory_format=torch.channels_last), scale, axis=1)
    assert last.is_contiguous(memory_format=torch.channels_last)
    assert_same(last, wanted, [x, scale])
    for view in lambda t: t[..., ::2], lambda t: t[:1].expand(3, -1, -1, -1), lambda t: t[:0]:
        assert torch.equal(fake_quantize(view(x), scale, axis=1), view(wanted))
    for view in lambda t: t[..., ::2], lambda t: t.mT, lambda t: t[:1].expand(3, -1, -1, -1):
        fixed = fake_quantize(view(x), scale.detach(), axis=1, low=-8, high=7)
        assert_same(fixed, fake_quantize(view(x), scale, axis=1, low=-8, high=7), [x])


def test_a_nan_stays_one():
    x = torch.tensor([torch.nan, torch.inf, -torch.inf])
    y = fake_quantize(x, torch.tensor(1.0))
    torch.testing.assert_close(y, torch.tensor([torch.nan, 127, -128]), equal_nan=True)


def test_autocast_and_compile():
    x, scale, _ = operands = sample((4, 8), 4)
    with torch.autocast("cpu"):
        assert fake_quantize(x @ x.T, scale).dtype == torch.bfloat16

    def run(x, scale, zero):
        return fake_quantize(x + 1, scale, zero, low=-8, high=7) * 2

    assert_same(torch.compile(run, fullgraph=True)(*operands), run(*operands), operands)
    torch.library.opcheck(torch.ops.qfuse.fake_quantize, (*operands, 0, -8, 7, False, False))
    fixed = x, scale.detach(), operands[2].detach()
    assert_same(torch.compile(run, fullgraph=True)(*fixed), run(*fixed), [x])
    torch.library.opcheck(torch.ops.qfuse.fake_quantize, (*fixed, 0, -8, 7, False, True))


def test_fixed_ranges_keep_a_byte_for_each_element():
    x, scale, _ = sample((50, 60), 1)
    y = fake_quantize(x, scale.detach(), relu=True)
    assert y.grad_fn.saved_tensors[0].nbytes == x.numel()
    assert_same(y, fake_quantize(x.relu(), scale), [x])


def test_wrong_scales():
    with pytest.raises(qfuse.Error, match="3 scales do not fit axis 0"):
        fake_quantize(torch.ones(4, 3), torch.ones(3))
