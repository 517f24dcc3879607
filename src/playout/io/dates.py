"""Dates that were saved as text."""

import re

import numpy as np

_DAY_AND_MONTH = re.compile(r"\s*([0-9]{1,2})[./-] ?([0-9]{1,2})[./-]")


def readings(texts: list[str]) -> list[np.ndarray]:
    """The times that the texts stand for, with NaT for what is no time.

    Dates such as 01/02/2027 have two readings, month first and day first, unless one of them needs a 13th month.
    """
    import pandas as pd

    pairs = [(int(found[1]), int(found[2])) for found in map(_DAY_AND_MONTH.match, texts) if found]
    orders = (
        [first for first in (False, True) if all(pair[first] <= 12 for pair in pairs)] if pairs else [False]
    )
    return [
        pd.to_datetime(texts, format="mixed", dayfirst=first, utc=True, errors="coerce")
        .tz_convert(None)
        .to_numpy()
        for first in orders
    ]
