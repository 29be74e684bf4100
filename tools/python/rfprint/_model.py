"""A trained model, with its description and its weights."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._arguments import check_argument_type, encode_options
from ._core import Error
from ._table_format import format_count

if TYPE_CHECKING:
    from ._packets import Packets


class Model:
    """An immutable trained model, bound to a back end.

    It has a sub-model for each packet family that it was trained on. Where a method takes `phy`,
    that selects "ofdm", "dsss" or "burst", and may be omitted if there is only one.
    """

    def __init__(self, loaded_model: _core.LoadedModel) -> None:
        if not isinstance(loaded_model, _core.LoadedModel):
            raise TypeError(
                "Model has no public arguments; use rfprint.train or rfprint.load_model"
            )
        self._loaded_model = loaded_model

    @staticmethod
    def from_weights(
        weights: Mapping[str, ArrayLike],
        recipe: str,
        devices: Sequence[str],
        *,
        phy: str = "ofdm",
        packets: Packets | None = None,
        backend: str = "cpu",
        **settings: object,
    ) -> Model:
        """Returns a model of a network that was trained elsewhere.

        `weights` has every tensor, although those of an adversary may all be omitted. `devices`
        names the outputs. The input window is the one that `train` would select for `packets`.
        """
        from ._packets import get_view

        view = _core.PacketView() if packets is None else get_view(packets)
        arrays, options = _convert_weights(weights), encode_options(**settings)
        return Model(
            _core.make_model_from_weights(
                arrays, recipe, list(devices), phy, view, options, backend
            )
        )

    @property
    def devices(self) -> list[str]:
        """The sorted names of the devices of all sub-models."""
        return list(self._description["devices"])

    @property
    def families(self) -> list[str]:
        """The packet family of each sub-model."""
        return list(self._description["parts"])

    @property
    def recipe(self) -> str:
        return str(self.settings["recipe"])

    @property
    def settings(self) -> dict[str, Any]:
        """The settings of the first sub-model, as keyword arguments for `train`."""
        settings: dict[str, Any] = self._description["parts"][self.families[0]]["settings"]
        return copy.deepcopy(settings)

    @property
    def version(self) -> str | None:
        """The version of rfprint that trained it, or None if its file predates this field."""
        return self._description["version"] or None

    @property
    def history(self) -> dict[str, NDArray[Any]]:
        """Arrays with one element for each epoch of each sub-model: `phy`, `epoch` and the scores.

        A score that an epoch lacks is NaN.
        """
        parts = self._description["parts"]
        records = [record for part in parts.values() for record in part["history"]]
        epochs = [(phy, i + 1) for phy, part in parts.items() for i in range(len(part["history"]))]
        names = dict.fromkeys(name for record in records for name in record)
        return {
            "phy": np.array([phy for phy, _ in epochs], str),
            "epoch": np.array([epoch for _, epoch in epochs], np.int64),
            **{name: np.array([record.get(name) for record in records], float) for name in names},
        }

    def get_devices(self, phy: str = "") -> list[str]:
        """Returns the devices of one sub-model, in the order of its outputs."""
        return list(self._description["parts"][self._loaded_model.select_family(phy)]["devices"])

    def get_window(self, phy: str = "") -> dict[str, Any]:
        """Returns the description of a sub-model's input, such as its `length` and `rate_hz`."""
        windows: dict[str, dict[str, Any]] = json.loads(_core.get_model_windows(self._loaded_model))
        return windows[self._loaded_model.select_family(phy)]

    def get_weights(self, phy: str = "") -> dict[str, NDArray[np.float32]]:
        """Returns a copy of a network's tensors, with the names and shapes of docs/files.md."""
        return _core.get_weights(self._loaded_model, phy)

    def with_weights(
        self, weights: Mapping[str, ArrayLike], devices: Sequence[str] | None = None, phy: str = ""
    ) -> Model:
        """Returns a copy in which `weights` replace the tensors of the same names.

        `devices` names the outputs of the device head, if they have changed.
        """
        names = [] if devices is None else list(devices)
        return Model(
            _core.replace_weights(self._loaded_model, _convert_weights(weights), names, phy)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        model = self._loaded_model
        return _deserialize_model, (_core.serialize_model(model), model.get_backend_name())

    def __repr__(self) -> str:
        parts = self._description["parts"].values()
        fields = [
            self.recipe,
            " and ".join(self.families),
            format_count(len(self.devices), "device"),
            format_count(sum(part["parameter_count"] for part in parts), "parameter"),
        ]
        return f"Model({', '.join(fields)})"

    @cached_property
    def _description(self) -> dict[str, Any]:
        description: dict[str, Any] = json.loads(self._loaded_model.describe())
        return description


def _convert_weights(weights: Mapping[str, ArrayLike]) -> dict[str, NDArray[np.float32]]:
    arrays = {name: np.asarray(values) for name, values in weights.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in "fiu":
            raise Error(
                f"tensor '{name}' has dtype {array.dtype}; expected real numbers, with a last "
                "dimension of 2 for complex weights"
            )
    return {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}


def _deserialize_model(model_file: bytes, backend: str) -> Model:
    return Model(_core.deserialize_model(model_file, backend))


def get_loaded_model(model: Model, name: str = "model") -> _core.LoadedModel:
    """Returns the extension module's object. Raises TypeError, naming the argument `name`."""
    check_argument_type(name, model, Model, "as rfprint.train and rfprint.load_model return")
    return model._loaded_model
