"""Conversion of keyword arguments and paths to what the extension module takes."""

import json
import os
import re
from collections.abc import Iterable
from typing import Any

from ._core import Error

FilePath = str | os.PathLike[str]


def encode_options(**options: object) -> str:
    """Returns `options` as a JSON object. Raises Error for a value that JSON cannot represent."""

    def convert_value(value: Any) -> object:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return list(value) if isinstance(value, range) else value.tolist()

    def encode_option(name: str, value: object) -> str:
        try:
            text = json.dumps(value, default=convert_value, allow_nan=False)
        except (AttributeError, TypeError, ValueError):
            raise Error(
                f"invalid `{name}` of type {type(value).__name__}; expected a finite number, a "
                "string, or a list of them"
            ) from None
        return f"{json.dumps(name)}:{text}"

    return "{" + ",".join(encode_option(*item) for item in options.items()) + "}"


def make_string_list(value: str | Iterable[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def check_output_path(path: FilePath, overwrite: bool) -> str:
    if not overwrite and os.path.exists(path):
        raise FileExistsError(f"{path} already exists; choose another path, or pass overwrite=True")
    return os.fspath(path)


def is_processor_name(value: object) -> bool:
    """Returns whether `value` is what PyTorch calls a device, such as "cuda:0"."""
    is_torch_device = type(value).__name__ == "device"
    return is_torch_device or (
        isinstance(value, str) and re.fullmatch(r"(cpu|cuda|gpu)(:\d+)?", value) is not None
    )


def check_argument_type(name: str, value: object, expected_type: type, remedy: str) -> None:
    if not isinstance(value, expected_type):
        raise TypeError(
            f"`{name}` is of type {type(value).__name__}; expected "
            f"rfprint.{expected_type.__name__}, {remedy}"
        )
