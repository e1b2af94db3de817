"""Save a model to one file, and load it without running any of the file's content."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sklearn.base import BaseEstimator

from .._torch import is_module
from .._version import __version__
from . import _container
from ._codec import Decoder, Encoder

if TYPE_CHECKING:
    from torch import nn


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to one file of arrays and JSON, which later releases can load.

    The file is replaced in one step: a save that fails or is interrupted leaves the
    earlier file as it was.

    Parameters
    ----------
    model : estimator
        Any estimator of this package, fitted or not. It may be inside a ``Pipeline``
        of ordinary scikit-learn transformers, a ``TransformedTargetRegressor`` or a
        ``FrozenEstimator``.
    path : str or path-like
        The file to write, in a folder that exists.

    Raises
    ------
    ValueError
        If the model holds something that is not plain data, such as a function of
        your own, or needs more than 16 GiB. Use pickle, joblib or skops for it.

    See Also
    --------
    load : Read the file.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import skdistreg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.skd")
    ...     skdistreg.save(skdistreg.MDNRegressor(n_members=2), path)
    ...     skdistreg.load(path)
    MDNRegressor(n_members=2)
    """
    if not isinstance(model, BaseEstimator):
        raise ValueError(
            f"save(model, path) needs an estimator first, got a {type(model).__name__}."
        )
    target, encoder = _check_path(path), Encoder()
    content = {"skdistreg": __version__, "model": encoder.encode(model, "the model")}
    _container.write(target, content, encoder.arrays)


def load(path: str | os.PathLike[str], *, backbone: "nn.Module | None" = None) -> Any:
    """Read a model that :func:`save` wrote. This runs no code from the file.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    backbone : torch.nn.Module, default=None
        A module built as the model's ``backbone`` was; the trained weights come from
        the file. It is needed, and used, only where the backbone was more than
        standard ``torch.nn`` layers.

    Returns
    -------
    estimator
        It gives the forecasts of the model that was saved, and needs no GPU. It
        needs torch only if it has a backbone, or is to be trained further.

    Raises
    ------
    ValueError
        If the file is truncated, altered, larger than 16 GiB, in a newer format or
        not a model file, or if ``backbone`` is missing or does not match.

    See Also
    --------
    save : Write the file.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import skdistreg
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = skdistreg.MDNRegressor(max_iter=2, n_members=1).fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     skdistreg.save(model, pathlib.Path(folder, "model.skd"))
    ...     loaded = skdistreg.load(pathlib.Path(folder, "model.skd"))
    >>> bool((loaded.predict(X) == model.predict(X)).all())
    True
    """
    if backbone is not None and not is_module(backbone):
        raise ValueError(
            f"backbone must be a torch.nn.Module or None, got {backbone!r}."
        )
    source = _check_path(path)
    content, arrays = _container.read(source)
    with _container.refusing(source):
        model = Decoder(arrays, backbone).decode(content["model"])
        if not isinstance(model, BaseEstimator):
            raise ValueError("It holds no estimator.")
    return model


def _check_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be a file's name, got a {type(path).__name__}.")
    return Path(path)
