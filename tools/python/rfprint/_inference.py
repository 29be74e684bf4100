"""Identification, class probabilities and evaluation."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arguments import FilePath, check_output_path, make_string_list
from ._measurements import expand_rows
from ._model import Model, get_loaded_model
from ._packets import Packets, get_view
from ._table_format import format_count

VERDICTS = ("known", "unknown", "mismatch", "inconclusive")


@dataclass(frozen=True, eq=False, repr=False)
class Verdicts:
    """Identification results, with one element per packet.

    `device` indexes `model.devices`, and `verdict` indexes VERDICTS. For a skipped packet, the name
    is None and `device` is -1. An absent score is NaN.
    """

    names: list[str | None]
    device: NDArray[np.int32]
    confidence: NDArray[np.float32]
    novelty: NDArray[np.float32]
    llr: NDArray[np.float32]
    verdict: NDArray[np.uint8]
    trusted: NDArray[np.bool_]
    alert: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        counts = np.bincount(self.verdict, minlength=len(VERDICTS))
        fields = [f"{count:,} {name}" for name, count in zip(VERDICTS, counts, strict=True)]
        return f"Verdicts({', '.join(fields)}, {format_count(int(self.alert.sum()), 'alert')})"


def identify(model: Model, packets: Packets) -> Verdicts:
    """Classifies each packet, and verifies its address using the earlier packets of this call."""
    arrays = _core.identify(get_loaded_model(model), get_view(packets))
    names = np.array([*model.devices, None], object)[arrays["device"]].tolist()
    return Verdicts(names, **arrays)


def predict_probabilities(model: Model, packets: Packets) -> NDArray[np.float32]:
    """Returns each packet's probability of each of `model.devices`; NaN for a skipped packet."""
    rows = _core.compute_probabilities(get_loaded_model(model), get_view(packets))
    return expand_rows(*rows, len(packets))


def monitor(
    model: Model,
    packets: Packets,
    *,
    state: FilePath | None = None,
    evidence_mib: int | None = None,
    status_interval: float = 0,
) -> list[dict[str, Any]]:
    """Returns the alerts and other events that `rfprint identify --alerts-only` prints.

    `state` is the directory of the evidence, and of the state from which the next call continues.
    """
    if state is None and evidence_mib is not None:
        raise _core.Error("`evidence_mib` has no effect without `state`")
    lines = _core.monitor(
        get_loaded_model(model),
        get_view(packets),
        "" if state is None else os.fspath(state),
        _core.DEFAULT_EVIDENCE_MIB if evidence_mib is None else evidence_mib,
        status_interval,
    )
    return [json.loads(line) for line in lines]


def evaluate(
    model: Model,
    packets: Packets,
    *,
    group_by: str | Iterable[str] = (),
    probabilities: bool = False,
    report: FilePath | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Scores `model` against the packets' labels. Returns the fields of `rfprint eval --json`.

    `group_by` names the columns of "per_column". `probabilities` adds the result of
    `predict_probabilities` under that key. `report` is the path of an HTML report to write, with
    its numbers in .json and .csv files beside it.
    """
    report_path = "" if report is None else os.fspath(report)
    for path in () if report is None else _core.get_report_paths(report_path):
        check_output_path(path, overwrite)
    columns = make_string_list(group_by)
    text = _core.evaluate(get_loaded_model(model), get_view(packets), columns, report_path)
    scores: dict[str, Any] = json.loads(text)
    if probabilities:
        scores["probabilities"] = predict_probabilities(model, packets)
    return scores
