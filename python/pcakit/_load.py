"""Opens model files."""

import importlib
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, overload

from ._files import model_file
from ._files.archive import Place

if TYPE_CHECKING:
    import pcakit

    #: Every class that `load` can return.
    Saved: TypeAlias = (
        pcakit.CA
        | pcakit.CCA
        | pcakit.ClassicalMDS
        | pcakit.FactorAnalysis
        | pcakit.FAMD
        | pcakit.FastICA
        | pcakit.Gaussian
        | pcakit.IncrementalPCA
        | pcakit.KernelPCA
        | pcakit.MCA
        | pcakit.MixturePPCA
        | pcakit.PCA
        | pcakit.PCABatch
        | pcakit.PCRegressionCV
        | pcakit.PLSRegression
        | pcakit.PLSRegressionCV
        | pcakit.PLSSVD
        | pcakit.PPCA
        | pcakit.Projection
        | pcakit.RobustPCA
        | pcakit.RotatedPCA
        | pcakit.TruncatedSVD
        | pcakit.Whitener
        | pcakit.xarray.EOF
    )

_Model = TypeVar("_Model")


@overload
def load(path: Place) -> "Saved": ...
@overload
def load(path: Place, cls: type[_Model]) -> _Model: ...
def load(path: Place, cls: type[Any] = object) -> Any:
    """Read a model that its `save` method wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str, path or binary file object
    cls : class, optional
        The class that the file must hold, as in ``load(path, PCA)``. Editors and type checkers
        then know the class of the result.

    Raises
    ------
    ValueError
        If the file is damaged, is not a pcakit model, is from a newer release, or holds a model of
        another class than `cls`.
    """
    model = model_file.read(path, importlib.import_module("pcakit"))
    if not isinstance(model, cls):
        raise ValueError(f"The file holds a {type(model).__name__}, not a {cls.__name__}.")
    return model
