"""Clustering of unlabelled packets into physical radios."""

import json
from typing import Any

from . import _core
from ._packets import Packets, get_view


def survey(packets: Packets, backend: str = "cpu") -> dict[str, Any]:
    """Returns the fields of `rfprint survey --json`.

    Each radio also has `packets`, the indices of its sampled packets. `roster` is the text of a
    draft roster, in which no radio is trusted.
    """
    result: dict[str, Any] = json.loads(_core.survey(get_view(packets, "packets"), backend))
    return result
