"""RF fingerprinting: identifies the Wi-Fi transmitter of a packet from raw I/Q samples.

Log messages go to the "rfprint" logger, at level INFO or WARNING.
"""

import importlib
import os
from types import ModuleType

from . import _core, wisig
from ._core import Error, __version__, set_threads
from ._dataset import WindowDataset
from ._features import FeatureRows, embed, features, onnx_inputs
from ._files import export, load_model, save
from ._inference import VERDICTS, Verdicts, evaluate, identify, monitor, predict_probabilities
from ._inputs import detect, load
from ._model import Model
from ._packets import Packet, Packets, concatenate
from ._simulator import SimulatedCapture, simulate
from ._survey import survey
from ._training import Epoch, enrol, enroll, train

__all__ = [
    "VERDICTS",
    "Epoch",
    "Error",
    "FeatureRows",
    "Model",
    "Packet",
    "Packets",
    "SimulatedCapture",
    "Verdicts",
    "WindowDataset",
    "__version__",
    "concatenate",
    "detect",
    "embed",
    "enrol",
    "enroll",
    "evaluate",
    "export",
    "features",
    "identify",
    "load",
    "load_model",
    "monitor",
    "onnx_inputs",
    "predict_probabilities",
    "save",
    "set_threads",
    "simulate",
    "survey",
    "train",
    "wisig",
]

os.register_at_fork(before=_core.release_thread_pool)


def __getattr__(name: str) -> ModuleType:
    """Imports `rfprint.torch`, and with it PyTorch, on first use."""
    if name == "torch":
        return importlib.import_module(f"{__name__}.torch")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
