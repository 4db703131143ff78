"""Finds text that is no set of categories: numbers, dates, and one value in two spellings."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any, NoReturn

import numpy as np

from .._runtime.warnings import warn
from .forms import Coded
from .labels import listing

#: A number with any decimal mark, separators of thousands, currency or percent sign.
_NUMBER = re.compile(r"\s*[-+\u2212(]?[$€£]?\s?[.,]?\d[\d.,'\s]*(e[-+]?\d+)?\s?[%$€£)]?\s*", re.I)
_WITH_UNIT = re.compile(r"\s*[-+]?\d[\d.,]*\s*([^\d.,\s]\D{0,7})")
_MONTH = r"(\d\d?|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
_DATE = re.compile(
    rf"\s*(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/. ]){_MONTH}\3(\d\d)?\d\d|{_MONTH} \d\d?, \d{{4}})"
    r"([T ]\d\d?:\d\d.*)?\s*",
    re.I,
)
#: A numeric column is spoilt by at most this many distinct words.
_STRAY_WORDS = 5
#: With more distinct numbers than this, a column is no rating scale.
_SCALE_POINTS = 12
_DECLARE = "If these are the categories that you mean, give the column a categorical dtype."


def refuse_dates(what: str, example: Any) -> NoReturn:
    raise ValueError(
        f"{what} holds dates or times, such as {str(example)!r}. Drop it, or derive a number or a "
        "category from it, such as the year or the weekday."
    )


def refuse_text(what: str, values: list[Any]) -> NoReturn:
    words = [value for value in values if not _NUMBER.fullmatch(str(value))]
    raise ValueError(
        f"{what} was numeric in the fit, but holds [{listing(words or values)}]. Make it numeric, "
        "with NaN for a missing value."
    )


def _spelling(text: str) -> str:
    """Text without its letter case, its outer spaces, or its choice among equal Unicode forms."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _folded(value: Any) -> Any:
    """A value without its spelling or its type."""
    text = _spelling(str(value))
    try:
        return text if isinstance(value, bool) or text.isalpha() else float(text)
    except ValueError:
        return text


def _used(column: Coded) -> list[Any]:
    """The values that some row has. A categorical dtype can list more."""
    codes = np.unique(column.codes) if column.declared else range(len(column.values))
    return [column.values[code] for code in codes if code >= 0]


def _stop(column: Coded, problem: str) -> None:
    """Raise `problem` for a text column. A column with a categorical dtype gets a warning."""
    if not column.declared:
        raise ValueError(f"{problem} {_DECLARE}")
    warn(problem)


def _problem(what: str, values: Iterable[Any], declared: bool, mixed: bool) -> str | None:
    texts = sorted({str(value) for value in values if value is not None})
    dates = [] if declared else list(filter(_DATE.fullmatch, texts))
    if len(texts) - len(dates) < min(len(dates), _STRAY_WORDS + 1):
        refuse_dates(what, dates[0])
    words = [text for text in texts if not _NUMBER.fullmatch(text)]
    count = len(texts) - len(words)
    # As categories, the points of a rating scale are the same whether they are numbers or text.
    measured = count > (len(words) if mixed and not declared else _SCALE_POINTS)
    # A short scale may end in an open class, such as "3+".
    open_ended = count <= _SCALE_POINTS and all(re.search(r"\d", word) for word in words)
    if measured and 0 < len(words) <= _STRAY_WORDS and not open_ended:
        return (
            f"{what} holds numbers, but the values [{listing(words)}] have turned it into text. If "
            "they mark missing values, say so to read_csv (na_values or null_values)."
        )
    odd = [text for text in texts if not text.isdigit()]
    if measured and not (words or declared) and odd and count > 2:
        return (
            f"{what} holds numbers as text, such as [{listing(odd[:3])}]. Convert it, or give "
            "read_csv the decimal mark and the separator of thousands."
        )
    units = Counter(found[1] for text in words if (found := _WITH_UNIT.fullmatch(text)))
    for unit, uses in units.most_common(1) if mixed and not declared else ():
        if uses > max(_SCALE_POINTS, len(words) - _STRAY_WORDS - 1):
            return f"{what} holds numbers with the unit {unit!r}. Remove it, and convert them."
    spellings = defaultdict(list)
    for text in texts:
        spellings[_spelling(text)].append(text)
    if alike := [same for same in spellings.values() if len(same) > 1]:
        return (
            f"{what} has values that differ only in letter case, outer spaces or Unicode form: "
            f"{listing(alike)}. Give each one spelling."
        )
    return None


def review(what: str, column: Coded, mixed: bool) -> None:
    """Checks a column of a fit. In a `mixed` table, a column of numbers would be a measurement."""
    found = _problem(what, column.values, column.declared, mixed)
    if found and (found := _problem(what, _used(column), column.declared, mixed)):
        _stop(column, found)


def review_unseen(what: str, column: Coded, known: Collection[Any]) -> None:
    """Checks that no value of new rows is a `known` category in another spelling."""
    if all(value is None or value in known for value in column.values):
        return
    folded = {_folded(value): value for value in known}
    unseen = [value for value in _used(column) if value is not None and value not in known]
    if alike := [value for value in unseen if _folded(value) in folded]:
        _stop(
            column,
            f"{what} holds [{listing(alike)}], which differ only in letter case, outer spaces or "
            f"type from the fit's categories [{listing([folded[_folded(v)] for v in alike])}]."
            + f" Its other new values are [{listing([v for v in unseen if v not in alike])}]."
            * (len(alike) < len(unseen)),
        )
