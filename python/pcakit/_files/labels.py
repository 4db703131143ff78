"""Labels of any common kind as JSON: text, numbers, dates with their zones, and tuples of those."""

import datetime
import math
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from .._data.arrays import is_a


def _zone(moment: datetime.datetime) -> str | None:
    """The name of a date's time zone. A nameless zone is kept as the offset in the date's text."""
    return getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)


def encode(label: Any) -> Any:
    if isinstance(label, np.number | np.bool_) and not isinstance(label, np.timedelta64):
        label = label.item()
    if isinstance(label, float) and not math.isfinite(label):
        return ["float", str(label)]
    if label is None or isinstance(label, bool | int | float | str):
        return label
    if isinstance(label, tuple):
        return ["tuple", *map(encode, label)]
    if is_a(label, "pandas", "Timestamp"):
        return ["Timestamp", label.isoformat(), _zone(label), label.unit]
    if isinstance(label, datetime.datetime):
        return ["datetime", label.isoformat(), _zone(label)]
    if isinstance(label, datetime.date | datetime.time):
        return ["date" if isinstance(label, datetime.date) else "time", label.isoformat()]
    if is_a(label, "pandas", "Period"):
        return ["Period", label.ordinal, label.freqstr]
    if is_a(label, "pandas", "Interval"):
        return ["Interval", encode(label.left), encode(label.right), label.closed]
    raise ValueError(
        f"Cannot save the label {label!r}: a model file holds no {type(label).__name__}. "
        "Use text or numbers as labels, or use pickle."
    )


def decode(value: Any) -> Any:
    match value:
        case ["float", text]:
            return float(text)
        case ["tuple", *items]:
            return tuple(map(decode, items))
        case ["datetime", text, zone]:
            moment = datetime.datetime.fromisoformat(text)
            return moment.astimezone(ZoneInfo(zone)) if zone else moment
        case ["date", text]:
            return datetime.date.fromisoformat(text)
        case ["time", text]:
            return datetime.time.fromisoformat(text)
        case [_, *_]:
            return _of_pandas(value)
    return value


def _of_pandas(value: list[Any]) -> Any:
    import pandas

    match value:
        case ["Timestamp", text, zone, unit]:
            moment = pandas.Timestamp(text).as_unit(unit)
            return moment.tz_convert(ZoneInfo(zone)) if zone else moment
        case ["Period", ordinal, frequency]:
            return pandas.Period(ordinal=ordinal, freq=frequency)
        case ["Interval", left, right, closed]:
            return pandas.Interval(decode(left), decode(right), closed)
    raise ValueError(f"{value[0]!r} is no kind of label")
