"""Spectral features, embeddings and the inputs of exported models."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arguments import encode_options
from ._model import Model, get_loaded_model
from ._packets import Packets, get_view


class FeatureRows(NamedTuple):
    """One row of `values` per usable packet; `packets` holds each row's packet index."""

    values: NDArray[Any]
    packets: NDArray[np.int64]


def features(
    packets: Packets,
    kind: Literal["psd", "bispectrum", "stft", "cis"] = "psd",
    *,
    decibels: bool = False,
    backend: str = "cpu",
    **settings: object,
) -> FeatureRows:
    """Computes spectral features. `settings` are training settings, such as `bins` and `window`."""
    options = encode_options(**settings)
    return FeatureRows(*_core.features(get_view(packets), kind, options, decibels, backend))


def embed(model: Model, packets: Packets) -> FeatureRows:
    """Computes the embedding vectors that `model` classifies."""
    return FeatureRows(*_core.embed(get_loaded_model(model), get_view(packets)))


def onnx_inputs(model: Model, packets: Packets, *, phy: str = "") -> FeatureRows:
    """Computes the input tensor of the model's ONNX export for `packets`."""
    return FeatureRows(*_core.onnx_inputs(get_loaded_model(model), get_view(packets), phy))
