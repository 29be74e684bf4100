"""Model files, packet sets and ONNX export."""

import os

from . import _core
from ._arguments import FilePath, check_output_path
from ._model import Model, get_loaded_model
from ._packets import Packets, get_view


def load_model(path: FilePath, backend: str = "cpu") -> Model:
    """Reads a model file written by `save` or `rfprint train`."""
    return Model(_core.load_model(os.fspath(path), backend))


def save(model_or_packets: Model | Packets, path: FilePath, *, overwrite: bool = False) -> None:
    """Writes a model file or a packet set, in the format that the command line reads."""
    if isinstance(model_or_packets, Model):
        _core.save_model(get_loaded_model(model_or_packets), check_output_path(path, overwrite))
    else:
        view = get_view(model_or_packets, "model_or_packets")
        _core.save_packets(view, check_output_path(path, overwrite))


def export(model: Model, path: FilePath, *, phy: str = "", overwrite: bool = False) -> None:
    """Writes `model` as ONNX. `phy` selects the sub-model if there are several."""
    _core.export(get_loaded_model(model), check_output_path(path, overwrite), phy)
