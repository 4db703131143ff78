"""One benchmark row, and the measures of error that rows share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import peers


@dataclass
class Row:
    work: str
    ours: Callable[[], Any]
    #: The ratio is against the fastest of these.
    peers: dict[str, Callable[[], Any]]
    error: Callable[[Any], float]
    #: Shown for comparison only.
    others: dict[str, Callable[[], Any]] = field(default_factory=dict)
    #: Calls per timing, for work too short to time once.
    calls: int = 1


def relative_to(exact):
    return lambda found: float(np.max(np.abs(found / exact - 1)))


def variances(estimator, X, k, **options):
    return lambda: estimator(k, **options).fit(X).explained_variance_


def exact_variances(X, k):
    route = peers.covariance_pca if X.shape[0] >= X.shape[1] else peers.gram_pca
    return route(X.astype(np.float64), k)[0]
