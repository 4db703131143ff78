import inspect
import io
import json
import os
import pickle
import re
import stat
import subprocess
import sys
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
import stored_models
import xarray as xr
from catalogue import ANY_FACTORS, ESTIMATORS, VARIANTS, sources, use
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from processes import linux_only
from reference import assert_exact
from scipy import sparse
from sklearn.base import clone

import pcakit
from pcakit import PCA, KernelPCA, diagnostics
from pcakit._files.fields import fields_of

pytestmark = ANY_FACTORS
VERSION_1 = Path(__file__).parent / "model_files" / "1"


def rewrite(path, header=(), **arrays):
    with np.load(path) as file:
        contents = dict(file)
    contents["header"] = json.dumps(json.loads(str(contents["header"])) | dict(header))
    with path.open("wb") as file:
        np.savez(file, **{k: v for k, v in (contents | arrays).items() if v is not None})


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("labels", ["abcd", [1, 2, 3, 4]])
def test_round_trips(name, dtype, labels, tmp_path):
    X = pd.DataFrame(sources(100, 4).astype(dtype), columns=list(labels))
    model = VARIANTS[name]().fit(X)
    expected = use(model, X)
    model.save(tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]
    for copy in (
        pcakit.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
        clone(model).fit(X),
    ):
        assert_array_equal(use(copy, X), expected, strict=True)
        assert vars(copy).keys() == vars(model).keys()
        assert_equal(copy.get_params(), model.get_params())
        for key in (key for key in dir(model) if key.endswith("_") and key[0] != "_"):
            assert_array_equal(getattr(copy, key, None), getattr(model, key, None), strict=True)


def test_results_are_identical_in_another_process(tmp_path):
    X = sources(100, 4)
    np.save(tmp_path / "X", X)
    for name, make in ESTIMATORS.items():
        make().fit(X).save(tmp_path / name)
    code = (
        "import sys, numpy as np, pcakit; from catalogue import *\n"
        "X = np.load(sys.argv[1] + '/X.npy')\n"
        "for name in ESTIMATORS:\n"
        "    np.save(f'{sys.argv[1]}/{name}', use(pcakit.load(f'{sys.argv[1]}/{name}'), X))"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True, cwd=Path(__file__).parent)
    for name, make in ESTIMATORS.items():
        assert_array_equal(np.load(tmp_path / f"{name}.npy"), use(make().fit(X), X))


def opened(path):
    return pcakit.load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("suffix", ["npz", "pkl"])
@pytest.mark.parametrize("path", sorted(VERSION_1.parent.glob("[134]/[A-Z]*.npz")))
def test_stored_files_and_pickles_still_open(path, suffix):
    folder, name = path.parent, path.stem
    with np.load(folder / "expected.npz") as expected:
        X, model = (
            pd.DataFrame(expected["X"], columns=list("abcd")),
            opened(folder / f"{name}.{suffix}"),
        )
        assert_allclose(use(model, X), expected[name], atol=1e-12)
    # A class whose fields change needs a migration.
    assert vars(model).keys() == vars(ESTIMATORS[name]().fit(X)).keys()


def test_load_checks_the_class_that_it_is_given(tmp_path):
    PCA(2).fit(sources(40, 3)).save(tmp_path / "model")
    assert pcakit.load(tmp_path / "model", PCA).n_components_ == 2
    with pytest.raises(ValueError, match="holds a PCA, not a Whitener"):
        pcakit.load(tmp_path / "model", pcakit.Whitener)


def test_the_return_type_of_load_names_every_class_that_can_be_saved():
    named = re.findall(r"pcakit\.(\w+)$", inspect.getsource(inspect.getmodule(pcakit.load)), re.M)
    assert set(named) == {n for n in pcakit.__all__ if hasattr(getattr(pcakit, n), "_format")}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", sorted(stored_models.FOLDER.glob("[A-Z]*")), ids=lambda p: p.name)
def test_stored_models_of_version_5_still_open(path):
    model, fresh = opened(path), stored_models.fitted(path.stem)
    assert type(model) is type(fresh)
    # A class whose fields change needs a migration.
    fields = fields_of(type(model)).keys()
    assert fields & vars(model).keys() == fields & vars(fresh).keys()
    with np.load(path.with_name("expected.npz")) as expected:
        found = stored_models.results(path.stem, model, expected["X"])
        assert found.keys() == {key for key in expected if key.startswith(f"{path.stem}.")}
        for key, values in found.items():
            assert_allclose(values, expected[key], atol=1e-12, err_msg=key)


def test_every_class_that_can_be_saved_has_a_stored_model():
    classes = {name for name in pcakit.__all__ if hasattr(getattr(pcakit, name), "save")}
    assert classes | {"EOF"} == {path.stem for path in stored_models.FOLDER.glob("[A-Z]*.npz")}


def test_a_pickle_from_a_newer_release_says_so():
    with pytest.raises(ValueError, match="newer pcakit"):
        PCA().__setstate__(PCA().__getstate__() | {"_version": 99})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("suffix", ["npz", "pkl"])
@pytest.mark.parametrize(("version", "seen"), [("1", 9), ("1", 80), ("2", 100)])
def test_stored_streams_go_on(version, seen, suffix):
    X = np.load(VERSION_1 / "streams" / "rows.npy")
    model = opened(VERSION_1.with_name(version) / "streams" / f"{seen}.{suffix}")
    assert_exact(model, X[:seen], slack=1e-14)
    assert_exact(model.partial_fit(X[seen:-1]).partial_fit(X[-1:]), X, slack=1e-14)


def test_unusual_parameters_and_state(tmp_path):
    X, path = sources(40, 3), tmp_path / "model"
    for model in (
        PCA(np.int64(2), random_state=np.random.RandomState(1))
        .set_output(transform="pandas")
        .fit(X),
        PCA(np.float32(0.9), random_state=np.random.default_rng(1)).fit(X),
        pcakit.FastICA(w_init=np.eye(3), fun_args={"alpha": 2}, whiten=False, tol=1).fit(X),
        KernelPCA(2, fit_inverse_transform=True).fit(sparse.csr_matrix(X)),
        pcakit.IncrementalPCA(1).partial_fit(X[:2]),
        pcakit.fit_batch([X])[0],
    ):
        model.save(path)
        found = pcakit.load(path).transform(X)
        assert type(found) is type(model.transform(X))
        assert_array_equal(found, model.transform(X))
    PCA(3).save(path)
    assert_equal(vars(pcakit.load(path)), vars(PCA(3)))


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model"
    PCA(1).save(path)
    with pytest.raises(ValueError, match="callable"):
        KernelPCA(kernel=np.dot).save(path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: os.close(-1))
    with pytest.raises(OSError, match="model"):
        PCA(2).save(path)
    assert pcakit.load(path).n_components == 1
    assert os.listdir(tmp_path) == ["model"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"header": {"version": 6}}, "newer"),
        ({"header": {"format": "other"}}, "not a pcakit model"),
        ({"header": {"class": "load"}}, "names the class 'load'"),
        ({"header": {"class": "PPCA"}}, "damaged"),
        ({"header": {"parameters": {"whiten": 3}}}, "damaged"),
        ({"header": {"state": {"transform": 3}}}, "damaged"),
        ({"components_": np.eye(3)}, "damaged.*shape"),
        ({"components_": None}, "damaged"),
        ({"_mean_low": np.full(4, np.nan)}, "damaged"),
        ({"mean_": np.array([print] * 4)}, "damaged"),
    ],
)
def test_a_changed_file_is_refused(change, message, tmp_path):
    PCA(2).fit(sources(20, 4)).save(tmp_path / "model")
    rewrite(tmp_path / "model", **change)
    with pytest.raises(ValueError, match=message):
        pcakit.load(tmp_path / "model")


def test_foreign_files(tmp_path):
    np.savez(tmp_path / "arrays.npz", a=1)
    np.save(tmp_path / "array.npy", 1)
    (tmp_path / "pickle").write_bytes(pickle.dumps(PCA()))
    (tmp_path / "empty").touch()
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="not a pcakit model"):
            pcakit.load(path)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_damaged_bytes_are_refused_or_harmless(name, tmp_path):
    X, path, rng = sources(30, 4), tmp_path / "model", np.random.default_rng(0)
    model = ESTIMATORS[name]().fit(X)
    model.save(path)
    whole = np.fromfile(path, np.uint8)
    for _ in range(int(os.environ.get("PCAKIT_EXAMPLES", 100))):
        damaged = whole[: rng.integers(1, len(whole)) if rng.random() < 0.2 else None].copy()
        damaged[rng.integers(len(damaged))] = rng.integers(256)
        damaged.tofile(path)
        try:
            loaded = pcakit.load(path)
        except ValueError:
            continue
        assert_array_equal(use(loaded, X), use(model, X))


def test_no_flipped_bit_in_an_array_header_goes_unseen():
    X, file = sources(30, 600), io.BytesIO()
    model = PCA(4).fit(X)
    model.save(file)
    whole = np.frombuffer(file.getvalue(), np.uint8)
    start = file.getvalue().index(b"\x93NUMPY", file.getvalue().index(b"components_.npy"))
    for bit in range(8 * 80):
        damaged = whole.copy()
        damaged[start + bit // 8] ^= 1 << bit % 8
        with pytest.raises(ValueError, match="damaged"):
            pcakit.load(io.BytesIO(damaged))


def test_file_objects(tmp_path):
    model = PCA(2).fit(sources(30, 4))
    with (tmp_path / "model").open("w+b") as file:
        model.save(file)
        file.seek(0)
        assert_array_equal(pcakit.load(file).components_, model.components_)
        assert not file.closed
    assert_array_equal(pcakit.load(tmp_path / "model").components_, model.components_)
    with pytest.raises(TypeError, match="binary"):
        model.save(io.StringIO())


@linux_only
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_keeps_permissions_and_links(mode, tmp_path):
    path, link = tmp_path / "model", tmp_path / "link"
    path.write_text("older")
    path.chmod(mode)
    link.symlink_to(path)
    PCA(3).save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == mode
    assert pcakit.load(path).n_components == 3


@linux_only
def test_a_pipe_is_written_through(tmp_path):
    model, pipe = PCA().fit(sources(200, 150)), tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        pool.submit(model.save, pipe)
        assert_array_equal(pcakit.load(pipe).components_, model.components_)
    assert pipe.is_fifo()


def test_lack_of_memory_is_not_damage(tmp_path, monkeypatch):
    PCA(2).fit(sources(30, 4)).save(tmp_path / "model")
    monkeypatch.setattr(np.lib.format, "read_array", lambda *_, **__: np.empty(2**60, "u1"))
    with pytest.raises(MemoryError):
        pcakit.load(tmp_path / "model")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("suffix", ["npz", "pkl"])
@pytest.mark.parametrize(
    ("name", "size"), [("2/KernelPCA", 1), ("1/linear/exact", 37), ("1/linear/landmarks", 37)]
)
def test_a_stored_linear_kernel_still_opens(name, size, suffix):
    X, model = (
        np.load(VERSION_1 / "expected.npz")["X"] * size,
        opened(VERSION_1.parent / f"{name}.{suffix}"),
    )
    found = model.transform(pd.DataFrame(X, columns=list("abcd")) if size == 1 else X)
    assert_allclose(np.abs(found), np.abs(PCA(2).fit_transform(X)), atol=1e-10)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("suffix", ["npz", "pkl"])
def test_a_stored_batch_still_opens(suffix):
    folder = VERSION_1.with_name("4")
    batch, X = opened(folder / f"batch.{suffix}"), np.load(folder / "expected.npz")["X"]
    assert str(batch.groups_[-1]) == "2021-03-28 00:00:00+01:00"
    assert_exact(batch[-1], X[-20:])


def saved(model):
    file = io.BytesIO()
    model.save(file)
    file.seek(0)
    return file


def header_of(file):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(str(np.load(file)["header"]), parse_constant=refuse)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_is_strict_json_and_holds_no_training_row(name):
    X = sources(100, 5) + 3
    model = VARIANTS[name]().fit(X)
    header_of(saved(model))
    with np.load(saved(model)) as arrays:
        tables = {key: arrays[key] for key in arrays if arrays[key].shape[-1:] == (5,)}
    for key in tables.keys() - {"X_fit_"}:
        rows = tables[key].reshape(-1, 1, 5)
        for origin in (0, X.mean(axis=0)):
            assert not np.isclose(rows + origin, X, rtol=1e-6, atol=0).all(axis=2).any(), key


@pytest.mark.parametrize(
    "groups",
    [
        pd.DataFrame({"größe €": ["a", "b"] * 20, "year": [1] * 20 + [2] * 20}).to_records(False),
        pd.cut(np.arange(40), [-np.inf, 20, np.inf]),
        np.array([1, np.inf] * 20, object),
    ],
)
def test_unusual_group_labels_survive(groups):
    X = sources(40, 3)
    batch = pcakit.fit_batch(X, 1, groups=groups)
    header_of(saved(batch))
    loaded = pcakit.load(saved(batch))
    assert loaded.groups_.tolist() == batch.groups_.tolist()
    assert_array_equal(loaded.transform(X, groups=groups), batch.transform(X, groups=groups))


def test_what_load_would_refuse_is_not_written(tmp_path, monkeypatch):
    batch, nested = pcakit.fit_batch([sources(9, 2)]), {}
    batch.groups_ = np.array([pd.NaT], object)
    for _ in range(40):
        nested = {"more": nested}
    monkeypatch.setattr("pcakit._files.header._MAX_CHARACTERS", 5000)
    wordy = PCA(1).fit(pd.DataFrame(sources(9, 2), columns=["a", "b" * 5000]))
    for model in (batch, KernelPCA(kernel_params=nested), wordy):
        with pytest.raises(ValueError, match="Cannot save"):
            model.save(tmp_path / "model")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("columns", "scale"),
    [
        ("abc", pd.Series([1.0, 2, 3])),
        ("abc", xr.DataArray([1.0, 2, 3], {"variable": list("cab")})),
        ([5, 6, 7], pd.Series([1.0, 2, 3], [7, 5, 6])),
        (pd.date_range("2020", periods=3), pd.Series([1, 2, 3], pd.date_range("2020", periods=3))),
    ],
)
def test_labelled_parameters_keep_their_labels(columns, scale):
    X, model = pd.DataFrame(sources(30, 3), columns=list(columns)), PCA(2, scale=scale)
    assert_array_equal(pcakit.load(saved(model)).fit(X).scale_, model.fit(X).scale_)


@pytest.mark.parametrize("asked", [True, "importance", None])
def test_metadata_requests_survive(asked):
    with sklearn.config_context(enable_metadata_routing=True):
        file = saved(PCA(2).set_fit_request(sample_weight=asked))
    assert pcakit.load(file).get_metadata_routing().fit.requests == {"sample_weight": asked}


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"notes": np.broadcast_to(0.0, 2 * 10**6)}, None),
        ({"header": np.broadcast_to(0.0, 2 * 10**6)}, "not a pcakit model file.$"),
        ({"header": "TELESCOP = 'VLT'"}, "not a pcakit model file.$"),
        ({"header": '{"format": "pcakit"' + " " * 3 * 10**6 + "}"}, "limit is 100 times"),
        ({"header": '{"format": "pcakit", "state": ' + "[" * 10**4}, "limit is 32"),
    ],
)
def test_load_reads_no_more_than_it_needs(extra, message):
    file = io.BytesIO()
    np.savez_compressed(file, **dict(np.load(saved(PCA(2).fit(sources(30, 4))))) | extra)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message) if message else nullcontext():
            assert pcakit.load(file).n_components_ == 2
        assert tracemalloc.get_traced_memory()[1] < 3e6
    finally:
        tracemalloc.stop()


@linux_only
def test_an_open_empty_file_receives_the_model_or_stays_empty(monkeypatch):
    with tempfile.NamedTemporaryFile() as file:
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", lambda descriptor: os.close(-1))
            with pytest.raises(OSError, match="descriptor"):
                PCA(2).save(file.name)
        assert file.read() == b""
        PCA(3).save(file.name)
        assert pcakit.load(io.BytesIO(file.read())).n_components == 3


@linux_only
def test_the_file_and_then_its_folder_are_synced(tmp_path, monkeypatch):
    folders = []
    monkeypatch.setattr(os, "fsync", lambda fd: folders.append(stat.S_ISDIR(os.fstat(fd).st_mode)))
    PCA(2).save(tmp_path / "model")
    PCA(3).save(tmp_path / "model")
    assert folders == [False, True] * 2


@linux_only
def test_a_write_protected_file_is_kept():
    user, older, newer = os.geteuid(), PCA(1), PCA(2)
    pcakit.load(saved(older))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        path.parent.chmod(0o777)
        older.save(path)
        path.chmod(0o444)
        # Root may write to any file, so it saves as an ordinary user.
        os.seteuid(user or 65534)
        try:
            with pytest.raises(PermissionError):
                newer.save(path)
        finally:
            os.seteuid(user)
        assert pcakit.load(path).n_components == 1


@pytest.mark.parametrize(
    ("name", "module", "shown"),
    [
        ("1/summary", b"pcakit._summary", "PC2"),
        ("4/summary", b"pcakit._base.summary", "PC2"),
        ("4/factor_summary", b"pcakit._factor_analysis", "factors suffice"),
        ("4/choice", b"pcakit._choose", "method='mle'"),
    ],
)
def test_pickles_that_name_a_private_module_still_open(name, module, shown):
    content = (VERSION_1.parent / f"{name}.pkl").read_bytes()
    assert module in content
    assert shown in repr(pickle.loads(content))


def test_an_old_summary_opens_before_pcakit_is_imported():
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')))"
    command = [sys.executable, "-c", code, VERSION_1 / "summary.pkl"]
    assert "PC2" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_new_pickles_name_only_public_modules():
    X = pd.DataFrame(sources(200, 4), columns=list("abcd"))
    models, pca = list(map(stored_models.fitted, stored_models.NAMES)), PCA(2).fit(X)
    for value in [
        *models,
        *(model.summary() for model in models if hasattr(model, "summary")),
        diagnostics.choose_n_components(X),
        diagnostics.control_limits(pca, X),
        diagnostics.describe_rows(pca, X),
        diagnostics.describe_variables(pca, X),
        diagnostics.describe_groups(pca, X, X.a > 0),
        diagnostics.bootstrap(pca, X),
    ]:
        content = pickle.dumps(value)
        assert not re.search(rb"pcakit[.a-z]*\._", content), type(value)
        assert type(pickle.loads(content)) is type(value)
