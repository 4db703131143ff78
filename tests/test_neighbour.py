"""Promises 2 and 6: the same bits on any threads, and living with the rest of the process."""

from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import threadpoolctl
from catalogue import ANY_FACTORS, CALLS, ESTIMATORS, sources, use
from numpy.testing import assert_array_equal
from processes import linux_only, script
from real_data import patches
from reference import factors, table
from scipy import sparse

import pcakit

pytestmark = ANY_FACTORS
LARGER = {
    "float32 strips": lambda: (
        pcakit.PCA(9).fit(table(2300, 1100, np.float32, np.ones(30))).components_
    ),
    "deflated": lambda: pcakit.PCA(9).fit(patches(9000, 12).astype("f")).components_,
    "bytes": lambda: pcakit.PCA(9).fit(patches(300, 40)).components_,
    "float32 eigh": lambda: pcakit.linalg.eigh(pcakit.covariance(table(900, 500, "f")))[1],
    "weights": lambda: (
        pcakit.PCA(3).fit(table(40_000, 30), sample_weight=np.arange(40_000) % 7).components_
    ),
    "one row": lambda: pcakit.Whitener(ridge=1).fit(table(50, 901)).transform(table(1, 901)),
    "one distance": lambda: (
        pcakit.Gaussian(ridge=1).fit(table(50, 1201)).mahalanobis(table(1, 1201))
    ),
    "wide": lambda: pcakit.PCA(9).fit(table(60, 30_000)).components_,
    "sparse": lambda: (
        pcakit.PCA(3)
        .fit(sparse.random(9000, 3000, 0.01, random_state=np.random.default_rng(0)))
        .components_
    ),
    "eigh": lambda: pcakit.linalg.eigh(pcakit.covariance(table(900, 700)))[1],
    "gaps": lambda: pcakit.PPCA(4).fit(factors(6000, 30, 4, missing=0.2)[0]).loadings_,
    "many members": lambda: pcakit.fit_batch(table(90_000, 5).reshape(-1, 30, 5)).components_,
}


@pytest.mark.parametrize("name", [*CALLS, *(f"larger {name}" for name in LARGER)])
def test_the_same_bits_at_1_2_and_5_threads(name):
    X, results = sources(1200 if "gram" in name or "Kernel" in name else 9000, 70), []
    for count in (1, 2, 5):
        with threadpoolctl.threadpool_limits(count, user_api="pcakit"):
            assert pcakit.get_num_threads() == count
            results.append(CALLS[name](X) if name in CALLS else LARGER[name[7:]]())
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_python_threads_share_a_model(name):
    X = sources(1500, 40)
    model = ESTIMATORS[name]().fit(X)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: use(model, X), range(12)))
    for result in results:
        assert_array_equal(result, use(model, X))


@pytest.mark.parametrize("count", [64, 333, 1500])
def test_a_brief_call_has_the_same_bits_with_any_helpers_and_callers(count):
    X = table(1500, 300).astype("f")
    model, rows = pcakit.PCA(150, whiten=True).fit(X), X[:count].copy()
    with threadpoolctl.threadpool_limits(1):
        alone = model.transform(rows)
    for threads in (2, 5):
        with threadpoolctl.threadpool_limits(threads), ThreadPoolExecutor(3) as pool:
            assert_array_equal(model.transform(rows), alone)
            assert_array_equal(list(pool.map(model.transform, [rows] * 30)), [alone] * 30)
    rows[[count // 2, -1], 5] = np.nan
    with pytest.raises(ValueError, match=f"row {count // 2}, column 5"):
        model.transform(rows)


def test_joblib_workers():
    X = sources(1500, 40)
    models = joblib.Parallel(2)(joblib.delayed(make().fit)(X) for make in ESTIMATORS.values())
    for name, model in zip(ESTIMATORS, models, strict=True):
        assert_array_equal(use(model, X), CALLS[name](X))


def test_functions_load_numpy_only_and_the_thread_limits_hold():
    printed = script(
        """
        import sys, numpy as np, pcakit
        X = np.random.default_rng(0).random((50, 3))
        pcakit.linalg.eigh(pcakit.covariance(X)), pcakit.linalg.svd(pcakit.correlation(X))
        pcakit.mahalanobis(X), pcakit.total_least_squares(X, X[:, 0])
        pcakit.fit_batch([X]).transform([X])
        print(bool({"sklearn", "scipy", "pandas", "narwhals", "tqdm"} & set(sys.modules)))
        print(pcakit.get_num_threads())
        import threadpoolctl
        with threadpoolctl.threadpool_limits(1):
            print(pcakit.get_num_threads())
        print(pcakit.get_num_threads())
        """,
        OMP_NUM_THREADS="3",
    )
    assert printed == ["False", "3", "1", "3"]


@linux_only
def test_everything_works_after_fork():
    printed = script(
        """
        import os, signal
        from catalogue import CALLS, sources
        X = sources(1200, 70)
        before = {name: call(X) for name, call in CALLS.items()}
        if os.fork() == 0:
            signal.alarm(100)
            os._exit(not all((call(X) == before[name]).all() for name, call in CALLS.items()))
        print(os.wait()[1])
        """
    )
    assert printed == ["0"]


#: Each would run for many seconds.
LONG = {
    "covariance": "covariance(repeated(10**8, 200))",
    "gram": "PCA(2).fit(repeated(3000, 10**6))",
    "gram of tall data": "while PCA(1, svd_solver='gram').fit(repeated(8000, 2)): pass",
    "cholesky of wide data": "Whitener('cholesky', ridge=1).fit(repeated(4, 5000))",
    "qr": "PCA(2, svd_solver='full').fit(repeated(10**7, 200))",
    "krylov": "PCA(30, svd_solver='krylov').fit(repeated(40_000, 30_000))",
    "eigh": "linalg.eigh(repeated(6000, 6000))",
    "svd": "linalg.svd(repeated(5000, 5000))",
    "transform": "PCA(1).fit(repeated(3, 10**4)).transform(repeated(10**7, 10**4))",
    "incomplete rows": "X = rng.random((601, 3000)); model = PCA(600, missing='project').fit(X); "
    "X[X < 0.5] = np.nan; [model.transform(X[:200]) for _ in range(99)]",
    "mahalanobis": "mahalanobis(repeated(10**7, 300), rng.random((400, 300)))",
    "sparse": "PCA(300).fit(sparse.random(20_000, 20_000, 0.002, random_state=rng))",
    "batch": "fit_batch(np.broadcast_to(repeated(400, 40), (10**6, 400, 40)), 1)",
    "picked": "fit_batch(repeated(400, 40), 1, indices=np.broadcast_to(range(400), (10**6, 400)))",
    "rolling": "fit_rolling(repeated(10**6, 45), 5000, 1)",
    "robust": "while Gaussian(robust=True).fit(rng.random((30_000, 300))): pass",
    "robust pca": "while RobustPCA().fit(repeated(200_000, 300)): pass",
    "factors": "FactorAnalysis(200).fit(rng.random((3000, 1500)))",
    "stream": "IncrementalPCA(2).partial_fit(repeated(10**8, 200))",
    "ppca": "PPCA(40, tol=0).fit(factors(30_000, 100, 3, missing=0.3)[0])",
    "mixture": "MixturePPCA(9, n_init=10**6).fit(repeated(9000, 20))",
    "kernel": "KernelPCA(kernel='rbf').fit(repeated(6000, 50))",
    "landmarks": "KernelPCA(2, kernel='rbf', n_landmarks=900).fit(repeated(10**7, 5))",
    "ica": "FastICA(tol=0, max_iter=10**9).fit(rng.random((10**5, 30)))",
}


@linux_only
@pytest.mark.parametrize("name", LONG)
def test_ctrl_c_stops_a_fit(name):
    """The signal comes from a Python thread, which can run only if the GIL is released."""
    printed = script(
        f"""
        import os, signal, threading, time, numpy as np
        from scipy import sparse
        from reference import factors
        from pcakit import *
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng = np.random.default_rng(0)
        cells = rng.random(2 * 10**6)
        def repeated(n, d):
            return np.lib.stride_tricks.as_strided(cells, (n, d), (8 * (n <= 10**6), 8))
        def interrupt():
            global used
            used = time.process_time()
            os.kill(os.getpid(), signal.SIGINT)
        threading.Timer(1, interrupt).start()
        try:
            {LONG[name]}
        except KeyboardInterrupt:
            print(time.process_time() - used, covariance([[0], [2]]).item())
        """,
        OMP_NUM_THREADS="2",
    )
    # Processor time on two threads, so that a busy machine cannot fail the test.
    assert float(printed[0]) < 2 * 0.5
    assert printed[1] == "2.0"


@linux_only
@pytest.mark.parametrize("first", ["sklearn.cluster", "pcakit"])
def test_a_bound_openmp_runtime_does_not_confine_the_pool(first):
    printed = script(
        f"""
        import os
        allowed = os.sched_getaffinity(0)
        import {first}, sklearn.cluster, numpy as np, pcakit
        X = np.random.default_rng(0).random((100_000, 50))
        before = set(os.listdir("/proc/self/task"))
        pcakit.PCA(2).fit(X)
        workers = set(os.listdir("/proc/self/task")) - before
        print(len(workers) > 0, all(os.sched_getaffinity(int(w)) == allowed for w in workers))
        """,
        OMP_PROC_BIND="true",
        OMP_NUM_THREADS="2",
    )
    assert printed == ["True", "True"]
