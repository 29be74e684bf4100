"""Text and HTML tables, for the representations of objects."""

import html
import math
from collections.abc import Sequence


def format_cell(value: object) -> str:
    """Returns a short, printable string. A missing value is empty."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.6g}"
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
    return text if len(text) <= 28 else f"...{text[-25:]}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_text_table(title: str, rows: Sequence[Sequence[str]]) -> str:
    """The first of `rows` is the header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
    return "\n".join([title, *lines])


def format_html_table(title: str, rows: Sequence[Sequence[str]]) -> str:
    """The first of `rows` is the header."""

    def format_row(row: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"

    body = "".join(format_row(row, "td" if index else "th") for index, row in enumerate(rows))
    return f"<p>{html.escape(title)}</p><table>{body}</table>"
