import polars as pl
from torch import nn

from lobtui import api


@api.feature("pressure", look_back=300)  # by then the smoothed value has forgotten where it started
def pressure(book):
    """Log of bid size over ask size at the best quotes, now and smoothed."""
    now = book.at((pl.col("bid_sz_1") / pl.col("ask_sz_1")).log())
    return {"pressure": now, "pressure_smoothed": now.ewm_mean(half_life=10)}


@api.network("conv")
class Conv(nn.Module):
    def __init__(self, features, window, outputs, channels=16):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv1d(features, channels, 5), nn.ReLU(), nn.Conv1d(channels, outputs, 1))

    def forward(self, x):  # batch × window × features, to batch × outputs
        return self.layers(x[:, -5:].mT)[..., 0]
