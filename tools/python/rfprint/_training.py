"""Training and enrolment."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from . import _core
from ._arguments import FilePath, encode_options, is_processor_name, make_string_list
from ._core import Error
from ._model import Model, get_loaded_model
from ._packets import Packets, get_view
from ._progress import ProgressLine, is_interactive


class Epoch(NamedTuple):
    """The state after epoch `epoch`, counted from 1, of the sub-model for the family `phy`.

    `scores` has that epoch's elements of `Model.history`, and `model` has its weights.
    """

    phy: str
    epoch: int
    scores: dict[str, float]
    model: Model


class _TrainingObserver:
    """Receives the extension module's progress reports."""

    def __init__(
        self, callback: Callable[[Epoch], object] | None, progress_line: ProgressLine | None
    ) -> None:
        self._callback = callback
        self._progress_line = progress_line
        self._score_text = ""

    def report_step(self, epoch: int, step: int, step_count: int, epoch_count: int) -> None:
        if self._progress_line is not None:
            fraction = (epoch - 1 + step / step_count) / epoch_count
            score_text = self._score_text if epoch > 1 else ""
            self._progress_line.draw(fraction, f"epoch {epoch}/{epoch_count}{score_text}")

    def report_epoch(self, loaded_model: _core.LoadedModel) -> bool:
        """Returns whether to stop training."""
        if self._callback is None and self._progress_line is None:
            return False
        model = Model(loaded_model)
        scores = {name: values[-1].item() for name, values in model.history.items()}
        epoch = Epoch(scores.pop("phy"), scores.pop("epoch"), scores, model)
        if "device_loss" in scores:
            self._score_text = f", loss {scores['device_loss']:.3f}"
            if not np.isnan(scores["validation_accuracy"]):
                self._score_text += f", validation {scores['validation_accuracy']:.1%}"
            self.report_step(epoch.epoch, 1, 1, model.settings["epochs"])
        result = None if self._callback is None else self._callback(epoch)
        return isinstance(result, bool | np.bool_) and bool(result)


def train(
    packets: Packets,
    recipe: str | None = None,
    *,
    validation: Packets | None = None,
    callback: Callable[[Epoch], object] | None = None,
    warm_start: Model | None = None,
    progress: bool | None = None,
    devices: FilePath = "",
    backend: str = "cpu",
    **settings: object,
) -> Model:
    """Trains a model on the labelled packets. `settings` are those of docs/training.md.

    `recipe` defaults to that of `warm_start`, or else to "robust". `validation` replaces the
    packets that are otherwise held out. `callback` is called after each epoch, and ends training by
    returning True. `warm_start` is a network to take the initial weights, the input window and the
    layer sizes from. `progress` shows a progress line; by default, in a notebook or a terminal.
    `devices` is the path of a roster CSV file.
    """
    if is_processor_name(settings.get("device")):
        raise Error("`device` is not a setting; select the processor with `backend`")
    if callback is not None and not callable(callback):
        raise TypeError(f"`callback` is of type {type(callback).__name__}; expected a function")
    shows_progress = is_interactive() if progress is None else progress
    progress_line = ProgressLine() if shows_progress else None
    try:
        loaded_model = _core.train(
            get_view(packets),
            recipe or ("robust" if warm_start is None else ""),
            encode_options(**settings),
            None if validation is None else get_view(validation, "validation"),
            None if warm_start is None else get_loaded_model(warm_start, "warm_start"),
            os.fspath(devices),
            _TrainingObserver(callback, progress_line),
            backend,
        )
    finally:
        if progress_line is not None:
            progress_line.finish()
    return Model(loaded_model)


def enrol(
    model: Model,
    packets: Packets | None = None,
    *,
    name: str = "",
    remove: Iterable[str] = (),
    rename: Mapping[str, str] | None = None,
    devices: FilePath = "",
) -> Model:
    """Returns a copy of `model` with its devices changed.

    It removes the devices in `remove`, applies `rename` (old name to new name) and the roster
    file `devices`, and then enrols `packets`: by their labels, or all as the device `name`.
    """
    view = None if packets is None else get_view(packets)
    removals, renamings = make_string_list(remove), list((rename or {}).items())
    return Model(
        _core.enrol(get_loaded_model(model), view, name, removals, renamings, os.fspath(devices))
    )


enroll = enrol
