"""Promises 4 and 5: input is read in place, and lack of memory is an error and never an abort."""

import os

import anndata
import numpy as np
import pytest
from processes import linux_only, script
from scipy import sparse

pytestmark = linux_only


def test_work_past_a_memory_cap_is_refused():
    printed = script(
        """
        import re, resource, numpy as np
        from pcakit import *
        wide = np.random.default_rng(0).random((5, 30_000))
        square, model = np.broadcast_to(wide[0], (30_000, 30_000)), PCA(2).fit(wide)
        used = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, resource.RLIM_INFINITY))
        for act in [
            lambda: covariance(wide), lambda: correlation(wide), lambda: linalg.eigh(square),
            lambda: linalg.svd(square), lambda: PCA().fit(square), model.get_covariance,
            lambda: Whitener("cholesky").fit(wide), lambda: Gaussian(shrinkage=0.1).fit(wide),
            lambda: PPCA().fit(square), lambda: KernelPCA(2, kernel="rbf").fit(wide.T),
            lambda: FastICA().fit(square),
            lambda: fit_batch(np.broadcast_to(wide, (10**4, 5, 30_000))),
        ]:
            try:
                act()
            except MemoryError as error:
                print("GiB" in str(error))
        """
    )
    assert printed == ["True"] * 12


@pytest.mark.parametrize(
    ("make", "fit", "share"),
    [
        ("rng.random((2_000_000, 8))", "PCA(3).fit(X)", 0.15),
        ("rng.random((64, 250_000)).T", "PCA(10).fit(X)", 0.15),
        ("rng.random((400, 200_000), 'f')", "PCA(3).fit(X)", 0.15),
        ("rng.integers(256, size=(1_000_000, 100), dtype='u1')", "PCA(3).fit(X)", 0.15),
        ("table(6000, 3000, values=[9, 5, 3])[::-1]", "PCA(2, svd_solver='krylov').fit(X)", 0.15),
        ("rng.random((250_000, 64))", "diagnostics.spe(PCA(3).fit(X), X)", 0.15),
        # One more copy of the entries, and the search's vectors.
        (
            "sparse.csr_array(rng.random((9000, 900)) * (rng.random((9000, 900)) < 0.4))",
            "PCA(1, svd_solver='krylov').fit(X)",
            1.3,
        ),
        ("factors(40_000, 100, 10, missing=0.2)[0]", "PPCA(10).fit(X)", 2),
    ],
)
def test_input_is_read_in_place(make, fit, share):
    printed = script(
        f"""
        import ctypes, re, numpy as np
        from pcakit import *
        from reference import factors, table
        from scipy import sparse
        def status(field):
            text = open("/proc/self/status").read()
            return 1024 * int(re.search(field + r":\\s*(\\d+)", text)[1])
        rng = np.random.default_rng(0)
        X = {make}
        size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
        ctypes.CDLL(None).malloc_trim(0)
        open("/proc/self/clear_refs", "w").write("5")
        before = status("VmRSS") - status("RssFile")
        {fit}
        print((status("VmHWM") - status("RssFile") - before) / size)
        """,
        OMP_NUM_THREADS="2",
    )
    assert float(printed[0]) < share


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_a_backed_file_takes_under_100_mb(form, tmp_path):
    # The matrix has 4 million entries, so it is read in several blocks.
    rng, genes = np.random.default_rng(0), np.arange(4000)
    columns = (genes[::10] + rng.integers(10, size=(10_000, 400))).ravel()
    values = np.outer(rng.random(10_000), np.ones(400)).astype("f").ravel()
    counts = sparse.csr_matrix((values, columns, np.arange(10_001) * 400))
    cells = anndata.AnnData(counts.asformat(form), var={"highly_variable": genes % 2 == 0})
    cells.write_h5ad(tmp_path / "cells.h5ad")
    printed = script(
        f"""
        import sys, anndata, pcakit.anndata
        sys.path.append("../benches")
        from measure import with_peak
        cells = anndata.read_h5ad({str(tmp_path / "cells.h5ad")!r}, backed="r")
        print(with_peak(lambda: pcakit.anndata.pca(cells, 1))[1])
        """,
        OMP_NUM_THREADS="2",
    )
    assert int(printed[0]) < 100e6, printed


#: Work on `tall`, `narrow`, `wide` and `square` tables, and on those `with_gaps` or `thinned`.
CAPPED = {
    "PCA": "m = PCA(5, whiten=True).fit(tall); m.inverse_transform(m.transform(tall))",
    "weights": "PCA(2, scale=True).fit(narrow, sample_weight=narrow[:, 0] ** 2).score(narrow)",
    "wide": "PCA().fit(wide), PCA(9).fit(wide).score(wide)",
    "float32": "PCA(40).fit(square.astype('f') * np.geomspace(1, 1e-4, 900, dtype='f'))",
    "integers": "PCA(3).fit((wide > 0).view('i1')), PCA(3).fit(square > 0)",
    "solvers": "[PCA(3, svd_solver=s).fit(square) for s in ('full', 'krylov', 'randomized')]",
    "mle": "PCA('mle').fit(square).get_precision()",
    "sparse": "[PCA(3).fit(S).transform(S) for S in map(thinned, (narrow, wide, square))]",
    "stream": "IncrementalPCA(3).partial_fit(square[:500]).partial_fit(square).transform(square)",
    "wide stream": "IncrementalPCA(3).partial_fit(wide).partial_fit(wide[:3]).components_",
    "whitener": "[Whitener(w, ridge=1).fit_transform(square) for w in ('zca_cor', 'cholesky')]",
    "gaussian": "g = Gaussian(shrinkage='ledoit_wolf').fit(square); g.condition([0], [1])",
    "mahalanobis": "mahalanobis(narrow), correlation(square), total_least_squares(narrow, y)",
    "linalg": "linalg.eigh(covariance(square)), linalg.svd(tall), linalg.svd(wide)",
    "batch": "fit_batch(narrow.reshape(-1, 4, 3)), fit_batch(tall, 2, groups=tall[:, 0] > 0)",
    "ppca": "G = with_gaps(tall); PPCA(1, max_iter=2).fit(G).impute(G, return_std=True)",
    "wide ppca": "PPCA(1, max_iter=1).fit(with_gaps(wide[:, ::3]))",
    "ppca em": "PPCA(9, solver='em', tol=1).fit(wide)",
    "mixture": "MixturePPCA(n_init=1, max_iter=2).fit(narrow).predict_proba(narrow)",
    "kernel": "KernelPCA(3, kernel='rbf', fit_inverse_transform=True).fit_transform(tall[:1200])",
    "landmarks": "KernelPCA(2, kernel='rbf', n_landmarks=9).fit_transform(narrow[::3])",
    "linear kernel": "KernelPCA(2).fit(narrow), KernelPCA().fit(wide).transform(wide)",
    "ica": "FastICA(max_iter=2).fit_transform(narrow), FastICA(9, max_iter=2).fit(wide)",
    "diagnostics": "diagnostics.spe(m := PCA(2).fit(wide), wide); diagnostics.varimax(m.loadings_)",
    "picked": "fit_batch(narrow, indices=np.arange(600_000).reshape(-1, 4)).align()",
    "rolling": "fit_rolling(narrow[::4], 900), fit_rolling(square[:, :200], 960, 2)",
    "fading": "IncrementalPCA(2, halflife=9).partial_fit(square[:500]).partial_fit(square)",
    "robust": "mahalanobis(narrow[::3], robust=True), Gaussian(robust=True).fit(square[:, :150])",
    "robust pca": "RobustPCA().fit(narrow[::9]), RobustPCA().fit(wide[:, ::3])",
    "factors": "[FactorAnalysis(3, max_iter=2).fit(X) for X in (wide, with_gaps(wide[:, ::9]))]",
    "rotation": "RotatedPCA(12, rotation='promax').fit(wide)",
    "tables": "diagnostics.describe_variables(PCA(9).fit(wide), wide)",
    "files": "f = io.BytesIO(); PCA().fit(wide).save(f); f.seek(0); load(f)",
}


@pytest.mark.parametrize("name", CAPPED)
def test_every_cap_gives_a_result_or_a_memory_error(name):
    """Each try is a child process with more room than the last, until one finishes. With
    ``PCAKIT_EXAMPLES``, the steps are finer."""
    growth = 1 + 40 / int(os.environ.get("PCAKIT_EXAMPLES", 100))
    printed = script(
        f"""
        import io, os, re, resource, signal, warnings, numpy as np
        from scipy import sparse
        from pcakit import *
        warnings.simplefilter("ignore")
        rng = np.random.default_rng(0)
        shapes = [(40_000, 40), (1_200_000, 3), (20, 100_000), (1000, 900)]
        tall, narrow, wide, square = map(rng.standard_normal, shapes)
        y = narrow.sum(axis=1) + rng.random(len(narrow))
        with_gaps = lambda X: np.where(X > 1.3, np.nan, X)
        thinned = lambda X: sparse.csr_array(X * (X > 1))
        # OpenBLAS ends the process if it cannot have its buffer, so it takes that now.
        square @ square.T
        room, status = 2**18, 1
        while status and room < 2**31:
            if os.fork() == 0:
                signal.alarm(100)
                used = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1])
                resource.setrlimit(resource.RLIMIT_AS, (1024 * used + room, -1))
                try:
                    {CAPPED[name]}
                except MemoryError:
                    os._exit(7)
                os._exit(0)
            status = os.waitstatus_to_exitcode(os.wait()[1])
            print(status)
            room = int(room * {growth}) + 2**17
        """,
        OMP_NUM_THREADS="2",
        OPENBLAS_NUM_THREADS="1",
    )
    assert printed[0] == "7"
    assert printed == ["7"] * (len(printed) - 1) + ["0"]


def test_a_cap_that_barely_fits_the_threads_does_not_end_the_process():
    """The first batch leaves free memory in the heap, which a new thread's stack cannot use. The
    caps that leave room for a stack and nothing else span few pages, so the steps are fine."""
    printed = script(
        """
        import os, re, resource, numpy as np
        from pcakit import IncrementalPCA
        X = np.random.default_rng(0).standard_normal((1000, 900))
        X @ X.T
        for room in range(21 << 20, 30 << 20, 1 << 15):
            if os.fork() == 0:
                used = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1])
                resource.setrlimit(resource.RLIMIT_AS, (1024 * used + room, -1))
                try:
                    IncrementalPCA(3).partial_fit(X[:500]).partial_fit(X)
                except MemoryError:
                    pass
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.wait()[1]))
        """,
        OMP_NUM_THREADS="2",
        OPENBLAS_NUM_THREADS="1",
    )
    assert printed == ["0"] * 288


def test_memory_that_another_thread_takes_during_a_call_does_not_end_the_process():
    """A thread's first matrix product needs a buffer of megabytes. Here a rival thread takes all
    the room but a little, at a later moment in each try, and keeps it."""
    printed = script(
        """
        import mmap, os, re, resource, threading, time, numpy as np
        from pcakit import linalg
        X = np.random.default_rng(0).standard_normal((90, 60))

        def take(delay):
            started.wait()
            time.sleep(delay)
            for megabytes in (1024, 512, 256, 128, 64, 32):
                try:
                    taken.append(mmap.mmap(-1, megabytes << 20))
                except OSError:
                    pass

        for delay in np.geomspace(2e-5, 4e-3, 200):
            if os.fork() == 0:
                started, taken = threading.Event(), []
                threading.Thread(target=take, args=(delay,)).start()
                used = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1])
                resource.setrlimit(resource.RLIMIT_AS, (1024 * used + (1050 << 20), -1))
                started.set()
                try:
                    linalg.svd(X)
                except MemoryError:
                    pass
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.wait()[1]))
        """,
        OMP_NUM_THREADS="1",
        OPENBLAS_NUM_THREADS="1",
    )
    assert printed == ["0"] * 200
