"""The benchmark rows by name, with their targets and sizes."""

from functools import partial

import data
import gpt2
import numpy as np
import tables
import two_tables
from batches import batch, long_windows, normals, rolling, stream
from fits import activations, dask, eigh, few_rows, halves, pca, real, sparse, svd
from methods import choose, factors, gaussian_fit, ica, kernel, mahalanobis, ppca, resamples, robust
from serving import batch_distance, one_row, queries, serve, sparse_scores, transform

SERVED = (8, 0.6), (64, 0.8), (1024, 1)
F32 = {"dtype": np.float32}


def photo(dtype):
    return partial(real, partial(data.patches, dtype=dtype))


#: For each name: the target ratio, the row, its sizes, and nearby odd sizes.
ROWS = {
    "photo": (1.5, photo(np.float32), (100_000, 16, 50), (91_001, 17, 41)),
    "photo-many": (1.4, photo(np.float32), (100_000, 16, 500), (91_001, 15, 470)),
    "photo-all": (1.3, photo(np.float64), (50_000, 16, None), (47_001, 17, None)),
    "photo-bytes": (2, photo(np.uint8), (100_000, 16, 50), (91_001, 15, 41)),
    "photo-wide": (1, photo(np.float32), (400, 256, None), (371, 241, None)),
    "genotypes": (3, partial(real, data.genotypes), (2000, 50_000, 10), (1901, 47_003, 13)),
    "mixed-units": (2.5, partial(real, data.mixed_units), (500_000, 64, 10), (470_003, 67, 7)),
    "middling": (2.5, partial(real, data.table, calls=50), (1000, 100, 10), (1103, 93, 7)),
    **{
        f"row-{call}": (goal, one_row, (call, 16, 50), (call, 15, 43))
        for call, goal in (("scores", 0.4), ("back", 0.4), ("zca", 0.7), ("distance", 0.7))
    },
    **{f"serve-{n}": (goal, serve, (n, 384, 128), (n + 1, 371, 121)) for n, goal in SERVED},
    **{
        f"frozen-{n}": (1.2, partial(serve, frozen=True), (n, 384, 128), (n + n // 8, 371, 121))
        for n in (1, 8, 64)
    },
    "svd-square": (1.3, partial(svd, make=data.noise), (1200, 1200), (1103, 1103)),
    "svd-low-rank": (1.5, partial(svd, make=data.low_rank), (5000, 600), (4703, 571)),
    "eigh-single": (1, partial(eigh, **F32), (1500, None), (1399, None)),
    "few-rows": (1.2, few_rows, (100, 5000), (93, 4703)),
    "sparse-scores": (2, sparse_scores, (50_000, 20_000, 200, 50), (47_001, 21_003, 180, 41)),
    "query": (10, queries, (1, 30_000, 20, 100), (1, 28_001, 22, 93)),
    "queries": (1.5, queries, (80_000, 30_000, 20, 100), (77_001, 28_001, 22, 93)),
    "activations": (1.3, activations, (6144, 768), (5701, 731)),
    "activations-gpt2": (1.3, partial(activations, make=gpt2.activations), (6144, 3), (5701, 2)),
    "stream-in-use": (1.5, partial(stream, in_use=True), (5000, 500, 10, 100), (4703, 471, 7, 89)),
    "stream-rows": (2, stream, (4000, 1500, 10, 200), (3701, 1399, 13, 161)),
    "normals": (30, normals, (200_000, 30), (190_001, 27)),
    "rolling": (8, rolling, (5000, 30, 500, 3), (4703, 27, 471, 4)),
    "rolling-long": (None, long_windows, (20_000, 8, 20_000, 3), (19_001, 7, 17_003, 4)),
    "batch-distance": (1.2, batch_distance, (784, 100), (729, 93)),
    "robust": (20, robust, (10_000, 20), (9001, 23)),
    "choose-tall": (1, choose, (20_000, 100), (19_001, 93)),
    "choose-wide": (0.3, choose, (60, 400), (57, 431)),
    "bootstrap": (None, resamples, (1000, 20, 3, 1000), (1103, 23, 4, 900)),
    "factors": (30, factors, (20_000, 100, 10), (19_001, 93, 11)),
    "factors-wide": (2, factors, (2000, 800, 5), (1901, 743, 6)),
    "gaussian-fit": (1.3, gaussian_fit, (30_000, 768), (28_001, 731)),
    "factors-gaps": (None, partial(factors, missing=0.2), (20_000, 100, 10), (19_001, 93, 11)),
    "narrow": (5, pca, (4_000_000, 8, 3), (3_700_001, 7, 2)),
    "tall": (3, pca, (500_000, 64, 10), (470_003, 67, 7)),
    "columns": (2, partial(pca, order="F"), (500_000, 64, 10), (470_003, 61, 13)),
    "images": (1.5, partial(pca, **F32), (70_000, 784, 50), (61_001, 811, 37)),
    "wide": (1.5, partial(pca, peer="gram", **F32), (400, 200_000, 50), (371, 190_001, 41)),
    "square": (3, partial(pca, peer="arpack"), (8000, 4000, 20), (7001, 4303, 15)),
    "halves": (0.9, halves, (6144, 2048, 50), (5701, 1901, 41)),
    "small": (12, partial(pca, calls=200), (150, 4, 2), (131, 5, 3)),
    "transform": (2, transform, (500_000, 64, 10), (470_003, 67, 7)),
    "eigh": (1, eigh, (1500, None), (1399, None)),
    "eigh-top": (2, eigh, (1500, 50), (1601, 41)),
    "svd": (2, svd, (20_000, 300), (19_001, 277)),
    "mahalanobis": (3, mahalanobis, (500_000, 64), (470_003, 59)),
    "ppca": (12, ppca, (20_000, 100, 10), (19_001, 93, 11)),
    "batch-3": (30, batch, (200_000, 30, 3, 3), (190_001, 27, 3, 2)),
    "batch-8": (6, batch, (20_000, 100, 8, 3), (19_001, 93, 7, 4)),
    "batch-32": (3, batch, (2000, 256, 32, 5), (1901, 241, 35, 7)),
    "stream": (10, stream, (500_000, 64, 10, 50), (470_003, 67, 7, 43)),
    "sparse": (3, sparse, (50_000, 20_000, 200, 50), (47_001, 21_003, 180, 41)),
    "truncated": (
        3,
        partial(sparse, name="TruncatedSVD"),
        (50_000, 20_000, 200, 50),
        (47_001, 21_003, 180, 41),
    ),
    "kernel": (3, kernel, (5000, 50, 10), (4703, 47, 13)),
    "ica": (4, ica, (100_000, 32), (93_001, 29)),
    "pls": (1.5, two_tables.pls, (100_000, 400, 5, 20), (93_001, 371, 3, 17)),
    "pls-cv": (
        3,
        two_tables.pls_cv,
        (100_000, 400, 5, 20, 10),
        (93_001, 371, 3, 17, 9),
    ),
    "cca": (2, two_tables.cca, (100_000, 200, 100, 10), (93_001, 187, 113, 7)),
    "mca": (8, tables.mca_row, (200_000, 40, 8, 5), (190_001, 37, 9, 7)),
    "dask": (None, dask, (500_000, 64, 10), (470_003, 67, 7)),
}
