"""Puts pcakit's classes in the place of their namesakes in scikit-learn.

What takes that place is a stand-in: a subclass of both classes, which fits with pcakit and keeps
scikit-learn's conventions. Where it cannot, the estimator becomes an instance of scikit-learn's
class, and fits again. Pickles name a stand-in as ``pcakit.patch.PCA``, and so on.
"""

import importlib
import inspect
import sys
import threading
from abc import ABCMeta
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, wraps
from types import ModuleType
from typing import Any

import numpy as np
from sklearn import get_config

import pcakit

from ._data.arrays import is_a, is_sparse
from ._files.fields import fields_of
from ._runtime.warnings import as_errors

__all__ = ["patch_sklearn", "unpatch_sklearn"]

_MODULES = ("sklearn.decomposition", "sklearn.cross_decomposition", "sklearn.manifold")
_FITS = ("fit", "fit_transform", "partial_fit")
_LOCK = threading.RLock()
#: The stand-in that pcakit is fitting. Its `fit_transform` calls its `fit`.
_FITTING: ContextVar[Any] = ContextVar("fitting", default=None)


def _first_batch_sets_count(model: Any, X: Any, method: str) -> bool:
    rows, columns = np.shape(X)
    batch = rows if method == "partial_fit" else model.batch_size or columns
    return model.n_components is None and bool(batch < columns)


#: For each class, whether a call of a method on `X` would meet a convention that differs.
_DIFFERS: dict[str, Callable[[Any, Any, str], bool]] = {
    # Under "mle", the two libraries judge constant and repeated columns differently.
    "PCA": lambda model, *_: isinstance(model.n_components, str),
    "IncrementalPCA": _first_batch_sets_count,
    # scikit-learn's pre-images lack the mean, and it has its own bound for a zero eigenvalue.
    "KernelPCA": lambda model, *_: (
        model.fit_inverse_transform or model.remove_zero_eig or model.n_components is None
    ),
    # In scikit-learn the start decides the order and the signs of the sources.
    "FastICA": lambda model, *_: model.random_state is not None or model.w_init is not None,
    # scikit-learn embeds float32 input in float64.
    "ClassicalMDS": lambda _, X, __: any(str(dtype).endswith("32") for dtype in _dtypes(X)),
    # scikit-learn stops short of the maximum, and has its own signs, order and rotations.
    "FactorAnalysis": lambda *_: True,
}
#: These depend on `whiten` in scikit-learn, whose own versions need only public attributes.
_DENSITY = ("get_covariance", "get_precision", "score", "score_samples")
_WITH_DENSITY = ("PCA", "IncrementalPCA")


def _dtypes(X: Any) -> set[Any]:
    return set(X.dtypes) if is_a(X, "pandas", "DataFrame") else {getattr(X, "dtype", None)}


def _is_plain(X: Any) -> bool:
    """Whether both libraries give the same kind of result for `X`, in the same precision."""
    frame = is_a(X, "pandas", "DataFrame") or is_a(X, "polars", "DataFrame")
    held = frame or is_sparse(X) or isinstance(X, np.ndarray | list | tuple)
    half = any(str(dtype).endswith("float16") for dtype in _dtypes(X))
    return held and not half and not get_config()["array_api_dispatch"]


class _StandIn(ABCMeta):
    """The type of the stand-ins. To `isinstance`, a stand-in means scikit-learn's class."""

    _namesake: type

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **more: Any) -> Any:
        if "_namesake" in body:
            return super().__new__(cls, name, bases, body, **more)
        # A user's subclass may build on private methods, so it derives from scikit-learn's class.
        bases = tuple(base._namesake if isinstance(base, cls) else base for base in bases)
        return type(name, bases, body, **more)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls._namesake) or type(instance) is cls

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or issubclass(subclass, cls._namesake)


def _uses_our_options(model: Any, ours: type, theirs: type) -> bool:
    shared = inspect.signature(theirs).parameters
    own = (p for p in inspect.signature(ours).parameters.values() if p.name not in shared)
    return any(repr(getattr(model, p.name)) != repr(p.default) for p in own)


def _fall_back(model: Any, ours: type, theirs: type) -> None:
    """Makes `model` an instance of scikit-learn's class, without a fit."""
    own = inspect.signature(ours).parameters.keys() - inspect.signature(theirs).parameters.keys()
    for name in (*own, *fields_of(ours)):
        vars(model).pop(name, None)
    # Its constructor may set more than its parameters, as those of `cross_decomposition` do.
    vars(model).update(vars(theirs()) | vars(model))
    model.__class__ = theirs


def _fit(model: Any, ours: type, theirs: type, name: str, X: Any, *more: Any, **named: Any) -> Any:
    """Fits with pcakit. A fit that it refuses or warns of is left to scikit-learn."""
    method, nested = getattr(ours, name), _FITTING.get() is model
    started = name == "partial_fit" and "n_samples_seen_" in vars(model)
    vars(model).pop("_assigned_noise_variance", None)
    weighted = "sample_weight" in named.keys() - inspect.signature(getattr(theirs, name)).parameters
    if nested or started:
        return method(model, X, *more, **named)
    may_fall_back = not (weighted or _uses_our_options(model, ours, theirs))
    # Another random sketch would give another approximation, so the exact result is given.
    sketched = getattr(model, "svd_solver", None) == "randomized"
    token = _FITTING.set(model)
    try:
        differs: Any = _DIFFERS.get(ours.__name__, lambda *_: False)
        if not may_fall_back:
            return method(model, X, *more, **named)
        if _is_plain(X) and not differs(model, X, name):
            vars(model).update({"svd_solver": "auto"} if sketched else {})
            with as_errors():
                return method(model, X, *more, **named)
    except (ValueError, TypeError, Warning):
        if not may_fall_back:
            raise
    finally:
        _FITTING.reset(token)
        vars(model).update({"svd_solver": "randomized"} if sketched else {})
    _fall_back(model, ours, theirs)
    return getattr(model, name)(X, *more, **named)


def _widened(model: Any, X: Any) -> Any:
    """`X` as scikit-learn would multiply it: in float64, unless it and the model are float32."""
    if X is None or isinstance(X, bool):
        return X
    if not (_is_plain(X) or isinstance(X, np.ndarray)):
        return np.asarray(X)
    names = ("components_", "eigenvectors_", "x_weights_")
    fitted = next((getattr(model, name) for name in names if hasattr(model, name)), None)
    narrow = {np.dtype("e")} | ({np.dtype("f")} if _dtypes(fitted) == {np.dtype("d")} else set())
    return X.astype(float) if _dtypes(X) <= narrow else X


def _dispatcher(ours: type, theirs: type, name: str) -> Any:
    """A method of a stand-in. As ``PCA.fit(model, X)``, it may get scikit-learn's own instances."""
    borrowed = name in _DENSITY and ours.__name__ in _WITH_DENSITY

    @wraps(getattr(ours, name))
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if borrowed or not isinstance(type(self), _StandIn):
            return getattr(theirs, name)(self, *args, **kwargs)
        args = (kwargs.pop("X"),) if not args and "X" in kwargs else args
        if name in _FITS and args:
            return _fit(self, ours, theirs, name, *args, **kwargs)
        if name in ("transform", "inverse_transform", "predict") and args:
            # A model of two tables may take `y` after `X`.
            args = tuple(_widened(self, each) for each in args)
            kwargs = {key: _widened(self, each) for key, each in kwargs.items()}
        return getattr(ours, name)(self, *args, **kwargs)

    return method


def _noise_variance(model: Any) -> Any:
    """scikit-learn averages over ``min(n, d) - k`` discarded variances, and pcakit over d - k."""
    model._check_fitted()
    own, (k, d) = vars(model), np.shape(model.components_)
    if "_assigned_noise_variance" in own:
        return own["_assigned_noise_variance"]
    discarded = min(own.get("n_samples_", d), d) - k
    return own["noise_variance_"] * ((d - k) / discarded if discarded > 0 else 0)


def _assign_noise_variance(model: Any, value: Any) -> None:
    vars(model)["_assigned_noise_variance"] = value


def _made(ours: Any, theirs: type) -> type:
    def save(self: Any, path: Any) -> None:
        """Write the model as one of pcakit's own class, for `pcakit.load`."""
        plain = ours.__new__(ours)
        vars(plain).update(vars(self))
        plain.save(path)

    body = {"__module__": __name__, "__doc__": ours.__doc__, "_namesake": theirs, "save": save}
    if ours.__name__ in _WITH_DENSITY:
        body["noise_variance_"] = property(_noise_variance, _assign_noise_variance)
    try:
        made: type = _StandIn(ours.__name__, (ours, theirs), body)
    except TypeError:
        # The two classes list their mixins in different orders.
        made = _StandIn(ours.__name__, (ours,), body)
    # Methods are set afterwards, or scikit-learn would wrap their results a second time.
    for name in ("__init__", *(name for name in dir(theirs) if not name.startswith("_"))):
        found = (inspect.getattr_static(cls, name, None) for cls in (ours, theirs))
        if all(map(inspect.isfunction, found)):
            setattr(made, name, _dispatcher(ours, theirs, name))
    return made


@cache
def _build_stand_ins() -> dict[str, Any]:
    return {
        name: _made(getattr(pcakit, name), getattr(module, name))
        for module in map(importlib.import_module, _MODULES)
        for name in dir(pcakit)
        if name in module.__all__ and isinstance(getattr(module, name), type)
    }


def _stand_ins() -> dict[str, Any]:
    """By name, a stand-in for each public class that has a namesake."""
    with _LOCK:
        return _build_stand_ins()


def __getattr__(name: str) -> type:
    if name in dir(pcakit) and name in _stand_ins():
        return _stand_ins()[name]  # type: ignore[no-any-return]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _replace(pairs: list[tuple[type, type]]) -> None:
    """In every imported module, replaces the first class of each pair by the second.

    A class stays in the module that defines it, where pickle looks for it.
    """
    replacements = {id(old): new for old, new in pairs}
    for module in list(sys.modules.values()):
        if not issubclass(type(module), ModuleType):
            continue
        # Plain access would make a lazy module load itself.
        names = object.__getattribute__(module, "__dict__")
        for name, value in list(names.items()):
            if id(value) in replacements and value.__module__ != names.get("__name__"):
                names[name] = replacements[id(value)]


def patch_sklearn() -> None:
    """Make pcakit's classes stand in for their namesakes in scikit-learn.

    The classes are replaced in scikit-learn's modules, and in every module that has imported them
    already. Results keep scikit-learn's conventions, and are exact where it approximates. A fit
    whose result would differ otherwise is left to scikit-learn, and so is every subclass.
    """
    with _LOCK:
        _replace([(made._namesake, made) for made in _stand_ins().values()])


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`, also in modules that were imported since. Estimators keep working."""
    with _LOCK:
        _replace([(made, made._namesake) for made in _stand_ins().values()])
