"""Databento's publishers. Each is one venue's part of a dataset; the ids are those of the vendor's client, 0.88."""

from typing import NamedTuple

from lobtui.data.local_times import NEW_YORK
from lobtui.data.statement import Instrument


class Publisher(NamedTuple):
    venue: str  # a MIC, or the vendor's name for a consolidated feed
    timezone: str
    instrument: Instrument


_US_SHARES = {
    "XNAS": (2, 46, 47, 52, 66, 81, 124),
    "XBOS": (3, 75, 86, 88, 112),
    "XPSX": (4, 76, 87, 89, 127),
    "BATS": (5, 71, 129),
    "BATY": (6, 72, 128),
    "EDGA": (7, 73, 118),
    "EDGX": (8, 74, 119),
    "XNYS": (9, 44, 45, 53, 67, 92, 122),
    "XCIS": (10, 13, 14, 40, 49, 63, 91, 113),
    "XASE": (11, 78, 111),
    "XCHI": (12, 39, 48, 62, 121),
    "MEMX": (15, 77, 125),
    "EPRL": (16, 42, 51, 65, 116),
    "FINN": (17, 54, 68, 82, 130),
    "FINC": (18, 56, 70, 83, 132),
    "FINY": (19, 55, 69, 131),
    "IEXG": (38, 41, 50, 64, 126),
    "ARCX": (43, 79, 123),
    "LTSE": (80, 120),
    "DBEQ": (59,),
    "EQUS": (60, 90, 93, 94, 95, 96),
    "OCEA": (107,),
    "TXSE": (114,),
    "24EQ": (115,),
    "XISX": (117,),
    "XADF": (133,),
    "CTA": (134,),
    "UTP": (135,),
}
_FUTURES = [  # the venue, its zone, its id, and the id of the trades that are agreed off its book
    ("IFEU", "Europe/London", 57, 84),
    ("NDEX", "Europe/Amsterdam", 58, 85),
    ("IFUS", NEW_YORK, 97, 98),
    ("IFLL", "Europe/London", 99, 100),
    ("XEUR", "Europe/Berlin", 101, 103),
    ("XEEE", "Europe/Berlin", 102, 104),
    ("XCBF", "America/Chicago", 105, 106),
]
PUBLISHERS = {
    1: Publisher("XCME", "America/Chicago", "futures"),  # all of Globex
    143: Publisher("XTKS", "Asia/Tokyo", "shares"),
    144: Publisher("XTKT", "Asia/Tokyo", "futures"),
    145: Publisher("XOSE", "Asia/Tokyo", "futures"),
    **{number: Publisher(mic, NEW_YORK, "shares") for mic, numbers in _US_SHARES.items() for number in numbers},
    **{number: Publisher(mic, zone, "futures") for mic, zone, number, _ in _FUTURES},
    **{number: Publisher("XOFF", zone, "futures") for _, zone, _, number in _FUTURES},
}
OPRA = {*range(20, 38), 61, 108, 109}
