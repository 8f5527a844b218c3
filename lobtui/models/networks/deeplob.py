"""DeepLOB (Zhang, Zohren and Roberts 2019): convolutions across the book, an inception block, and an LSTM.

The layers are the paper's. The first weights of the convolutions over time are our own.
"""

import torch
from torch import Tensor, nn

from lobtui.errors import InputError
from lobtui.models.networks import Shape
from lobtui.study import networks as kinds

_STEPS_LOST = 18  # six unpadded convolutions, four steps long
_FIRST_EMPHASIS = (0.1, 0.1, 0.3, 2.0)  # on each of those steps, from the oldest


def _convolution(
    inputs: int, outputs: int, kernel: tuple[int, int], stride: int = 1, pad: int = 0, tanh: bool = False
) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, (1, stride), (pad, 0)),
        nn.Tanh() if tanh else nn.LeakyReLU(0.01, inplace=True),
        nn.BatchNorm2d(outputs),
    )


def _over_time(channels: int, tanh: bool) -> nn.Module:
    """A convolution over four steps, which starts out mostly reading the newest.

    The window's newest row has one path through six of these. With even weights it is lost among the 4,096 paths.
    """
    layers = _convolution(channels, channels, (len(_FIRST_EMPHASIS), 1), tanh=tanh)
    with torch.no_grad():
        layers.get_parameter("0.weight").mul_(torch.tensor(_FIRST_EMPHASIS)[:, None])
    return layers


def _block(inputs: int, channels: int, width: int, stride: int, tanh: bool = False) -> nn.Module:
    across = _convolution(inputs, channels, (1, width), stride, tanh=tanh)
    return nn.Sequential(across, _over_time(channels, tanh), _over_time(channels, tanh))


class DeepLob(nn.Module):
    def __init__(self, settings: kinds.DeepLob, shape: Shape) -> None:
        super().__init__()
        if shape.features % 4 or shape.window <= _STEPS_LOST:
            raise InputError(
                f'deeplob needs four features a level, as features.groups = ["raw_book"] gives, and a features.window '
                f"over {_STEPS_LOST}. It has {shape.features} features and a window of {shape.window}."
            )
        narrow, wide = settings.channels, 2 * settings.channels
        self.blocks = nn.Sequential(
            _block(1, narrow, 2, 2),
            _block(narrow, narrow, 2, 2, tanh=True),
            _block(narrow, narrow, shape.features // 4, 1),
        )
        self.branches = nn.ModuleList(
            nn.Sequential(_convolution(narrow, wide, (1, 1)), _convolution(wide, wide, (steps, 1), pad=steps // 2))
            for steps in (3, 5)
        )
        self.branches.append(nn.Sequential(nn.MaxPool2d((3, 1), 1, (1, 0)), _convolution(narrow, wide, (1, 1))))
        self.lstm = nn.LSTM(3 * wide, wide, batch_first=True)
        self.output = nn.Linear(wide, shape.outputs)

    def forward(self, x: Tensor) -> Tensor:
        # Channels last convolves fastest. But on MPS, batch norm and the LSTM get the gradients of strided inputs
        # wrong (pytorch#175189).
        x = self.blocks(x[:, None] if x.is_mps else x[:, :, :, None].permute(0, 3, 1, 2))
        x = torch.cat([branch(x) for branch in self.branches], dim=1)
        return self.output(self.lstm(x[..., 0].mT.contiguous())[0][:, -1])
