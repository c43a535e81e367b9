"""Times LayerNorm and max pooling from bench/backend/positions.cpp beside PyTorch's.

    bench/peers/peer pyg bench/compare_positions.py [--threads N] [--rounds N] [--program FILE]

The two take turns, as in compare_convolution.py. PyTorch normalises with the channels last, and
pools in the better of its two memory formats. Run it on an otherwise idle machine.
"""

from functools import partial

import torch
from compare_convolution import Shape, compare, list_shapes, milliseconds, start, time_sagebrush

PASSES = ("layer_norm", "layer_norm_backward", "max_pool", "max_pool_backward")


def time_pytorch(shape: Shape, channels_last: bool) -> list[float]:
    aten = torch.ops.aten
    channels, side = shape["channels"], shape["side"]
    rows = torch.randn(shape["rows"], side, side, channels)
    gain, bias, dy = torch.randn(channels), torch.randn(channels), torch.randn_like(rows)
    _, mean, scale = aten.native_layer_norm(rows, [channels], gain, bias, 1e-5)

    order = torch.channels_last if channels_last else torch.contiguous_format
    x = torch.randn(shape["rows"], channels, side, side).to(memory_format=order)
    window = ([2, 2], [2, 2], [0, 0], [1, 1], False)
    pooled, winners = aten.max_pool2d_with_indices(x, *window)
    return [
        milliseconds(lambda: aten.native_layer_norm(rows, [channels], gain, bias, 1e-5)),
        milliseconds(
            lambda: aten.native_layer_norm_backward(
                dy, rows, [channels], mean, scale, gain, bias, [True] * 3
            )
        ),
        milliseconds(lambda: aten.max_pool2d_with_indices(x, *window)),
        milliseconds(lambda: aten.max_pool2d_with_indices_backward(pooled, x, *window, winners)),
    ]


def main() -> None:
    args = start(__doc__)
    print("| Input | Channels | LayerNorm | Its gradients | Max pooling | Its gradient |")
    print("|---|---|---|---|---|---|")
    for name, shape in list_shapes(args.program, PASSES[0], args.threads).items():
        label = [f"{shape['rows']} of {shape['side']}x{shape['side']}", str(shape["channels"])]
        ours = partial(time_sagebrush, args.program, name, PASSES)
        cells = compare(ours, partial(time_pytorch, shape), args.rounds)
        print("|", " | ".join(label + cells), "|", flush=True)


if __name__ == "__main__":
    main()
