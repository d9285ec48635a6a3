import pytest
import torch
from support.placed import on_a_side_stream, placed
from torch.nn import functional

from kprof.ops import UnsupportedError

LAYOUTS = {
    "planes": lambda x: x,
    "channels-last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "window": lambda x: functional.pad(x, (1, 2, 3, 4), value=torch.nan)[:, :, 3:-4, 1:-2],
}


def expected(x, weight, bias=None, stride=1, padding=0):
    """On the CPU, whose direct sum spreads a NaN no further than the filter does."""
    wide = [None if one is None else one.double().cpu() for one in (x, weight, bias)]
    convolve = functional.conv2d if x.ndim == 4 else functional.conv1d
    return convolve(*wide, stride, padding, groups=x.shape[1] // weight.shape[1]).to(x.device)


@placed("conv2d")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("channels", [3, 16])
def test_conv2d_keeps_the_layout_of_its_input(run, layout, channels):
    x = LAYOUTS[layout](run.random(2, channels, 6, 7))
    arguments = (x, run.random(5, channels, 3, 3), run.random(10)[::2], 1, (0, 2))
    result = run(*arguments)
    run.assert_close(result, expected(*arguments))
    assert result.is_contiguous() == (layout != "channels-last")


@placed("conv2d", "tuned", "gather")
@pytest.mark.parametrize(
    ("size", "stride", "padding"), [((1, 1), 2, 0), ((2, 5), (3, 2), (1, 4)), ((9, 8), 1, 0)]
)
def test_conv2d_strides_and_padding(run, size, stride, padding):
    arguments = (run.random(2, 20, 9, 8), run.random(7, 20, *size), None, stride, padding)
    run.assert_close(run(*arguments), expected(*arguments))


@placed("conv2d", "tuned", "gather")
def test_conv2d_spreads_nan_and_infinity_as_far_as_its_filter(run):
    x, weight = run.random(1, 3, 9, 9), run.random(4, 3, 3, 3)
    x[0, 1, 0, 8], x[0, 2, 6, 0] = torch.nan, torch.inf
    run.assert_close(run(x, weight, None, 1, 1), expected(x, weight, None, 1, 1))


@placed("conv2d", "tuned")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("channels", "has_bias"), [(21, False), (37, False), (37, True)])
def test_conv2d_with_one_tap(run, layout, channels, has_bias):
    x, bias = LAYOUTS[layout](run.random(3, channels, 6, 8)), run.random(10) if has_bias else None
    arguments = (x, run.random(10, channels, 1, 1), bias)
    run.assert_close(run(*arguments), expected(*arguments))


@placed("conv1d")
@pytest.mark.parametrize("transposed", [False, True])
def test_conv1d_with_stride_and_bias(run, transposed):
    x = run.random(2, 41, 16).mT if transposed else run.random(2, 16, 41)
    arguments = (x, run.random(6, 16, 4), run.random(6), 3, 2)
    run.assert_close(run(*arguments), expected(*arguments))


@placed("depthwise_conv2d")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("size", "stride", "padding"), [((3, 3), 1, 1), ((2, 4), (2, 3), (3, 0))])
def test_depthwise_with_nan_strides_and_bias(run, layout, size, stride, padding):
    x = run.random(2, 16, 9, 10)
    x[0, 3, 0, 9], x[1, 4, 8, 0] = torch.nan, torch.inf
    arguments = (LAYOUTS[layout](x), run.random(16, 1, *size), run.random(16), stride, padding)
    run.assert_close(run(*arguments), expected(*arguments))


@placed("conv2d")
def test_conv2d_empty_batch_and_refusals(run):
    x, weight = run.random(1, 3, 5, 5), run.random(4, 3, 3, 3)
    assert run(x[:0], weight).shape == (0, 4, 3, 3)
    for arguments, reason in [
        ((x[:, :2], weight), "to 2 channels"),
        ((x[:, :, :2], weight), "cannot fit"),
        ((x, weight, run.random(3)), "bias"),
        ((x, weight, None, 0), "stride"),
        ((x, weight, None, 1, "same"), "padding"),
    ]:
        with pytest.raises(UnsupportedError, match=reason):
            run(*arguments)


@placed("conv2d", "winograd", devices=("cpu",))
def test_winograd_refuses_other_filters(run):
    with pytest.raises(UnsupportedError, match="3x3"):
        run(run.random(1, 3, 8, 8), run.random(4, 3, 5, 5))


@placed("fft", "tuned")
@pytest.mark.parametrize("points", [2**power for power in range(14)] + [3, 100])
def test_fft_of_every_length(run, points):
    x = torch.view_as_complex(run.random(3, points, 2))
    run.assert_close(torch.view_as_real(run(x)), torch.view_as_real(torch.fft.fft(x.cdouble())))


@placed("fft")
def test_fft_of_views_and_of_nothing(run):
    x = torch.view_as_complex(run.random(4, 3, 40, 2))
    for view in (x[0, :, 3:35], x[..., :32:2], x.mT[..., :2], x[..., :8].conj(), x[1, 1, :16]):
        want = torch.fft.fft(view.cdouble())
        run.assert_close(torch.view_as_real(run(view)), torch.view_as_real(want))
    assert run(x[:0, :, :32]).shape == (0, 3, 32)
    for bad in (x[..., :0], x.real, x.new_empty(1 << 16)):
        with pytest.raises(UnsupportedError):
            run(bad)


@placed("fft")
def test_a_nan_spoils_only_its_own_row(run):
    x = torch.view_as_complex(run.random(3, 32, 2))
    x[1, 5] = torch.nan
    assert run(x).isnan().sum(1).tolist() == [0, 32, 0]


@placed("conv2d", devices=("cuda",), every_dtype=True)
def test_conv2d_on_a_side_stream(run):
    arguments = (run.random(5, 96, 37, 41), run.random(160, 96, 3, 3), None, 1, 1)
    run.assert_close(on_a_side_stream(run, *arguments), expected(*arguments))


@placed("fft", devices=("cuda",))
def test_fft_on_a_side_stream(run):
    x = run.random(301, 512, 2)
    want = torch.fft.fft(torch.view_as_complex(x.double()))
    run.assert_close(on_a_side_stream(run, x), torch.view_as_real(want))


@pytest.mark.gpu
def test_conv2d_is_true_fp32_when_pytorch_says_so():
    from kprof_kernels import conv2d

    x, weight = torch.randn(2, 64, 20, 20, device="cuda"), torch.randn(64, 64, 3, 3, device="cuda")
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert (conv2d(x, weight) - expected(x, weight)).abs().max() < 5e-4


@placed("conv2d", "tuned", "gather", devices=("cuda",))
def test_conv2d_past_2_to_the_31(run):
    x, weight = run.random(2**11 + 1, 16, 256, 256), run.random(16, 16, 3, 3)
    run.assert_close(run(x, weight, None, 1, 1)[-1:], expected(x[-1:], weight, None, 1, 1))


@placed("depthwise_conv2d", devices=("cuda",))
def test_depthwise_past_2_to_the_31(run):
    x, weight = run.random(2**11 + 1, 256, 256, 16).permute(0, 3, 1, 2), run.random(16, 1, 3, 3)
    run.assert_close(run(x, weight, None, 1, 1)[-1:], expected(x[-1:], weight, None, 1, 1))


@placed("fft", "tuned", devices=("cuda",))
def test_fft_past_2_to_the_31(run):
    x = run.random(2**20 + 3, 1024, 2)
    want = torch.fft.fft(torch.view_as_complex(x[-9:].double()))
    run.assert_close(run(x)[-9:], torch.view_as_real(want))
