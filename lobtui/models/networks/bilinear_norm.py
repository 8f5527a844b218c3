"""Bilinear normalisation, BiN (Tran, Kanniainen, Gabbouj and Iosifidis 2021), of each window by its own statistics."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lobtui.models.networks import Shape

_LEAST_VARIANCE = 1e-8  # a price that was scaled over several stocks moves by about 0.001 a tick


class BilinearNorm(nn.Module):
    """A learned mix of two z-scores: each feature's over the window, and each row's over the features."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.feature_weight, self.feature_bias = _scale_and_shift(shape.features)
        self.row_weight, self.row_bias = _scale_and_shift(shape.window, 1)
        self.mix = nn.Parameter(torch.full((2,), 0.5))

    def forward(self, x: Tensor) -> Tensor:
        # Taking the last row away first leaves a constant feature at exactly zero, with no rounding to be magnified.
        over_time = _z_scores((x - x[:, -1:]).mT).mT * self.feature_weight + self.feature_bias
        over_features = _z_scores(x) * self.row_weight + self.row_bias
        time_share, feature_share = self.mix.abs()
        return time_share * over_time + feature_share * over_features


def _scale_and_shift(*size: int) -> tuple[nn.Parameter, nn.Parameter]:
    return nn.Parameter(torch.ones(size)), nn.Parameter(torch.zeros(size))


def _z_scores(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], eps=_LEAST_VARIANCE)
