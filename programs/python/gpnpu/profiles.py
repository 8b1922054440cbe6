"""A profile database, and tables, as text and as HTML for Jupyter."""

import ctypes
import functools
import html
import os
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from . import _native
from ._native import PathLike, library

# The cycle categories, in the colours of the HTML report.
COLOURS = {
    "mac": "#0072b2",
    "compute": "#e69f00",
    "data_array": "#009e73",
    "data_ocm": "#cc79a7",
    "data_external": "#d55e00",
}
REGION_CYCLES = f"""
    SELECT region, {", ".join(f"sum({name}) AS {name}" for name in [*COLOURS, "total"])}
    FROM region_cycles WHERE run_id = (SELECT max(id) FROM runs)
    GROUP BY region_index ORDER BY region_index
"""


def cell_text(value: Any) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else ascii(text)


class Table:
    """Rows under named columns."""

    def __init__(self, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        self.columns, self.rows = list(columns), [tuple(row) for row in rows]

    def _cells(self) -> list[list[str]]:
        return [[cell_text(value) for value in row] for row in [self.columns, *self.rows]]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        first = self.rows[0] if self.rows else self.columns
        styles = [
            f"{'<' if isinstance(value, str) else '>'}{width}"
            for value, width in zip(first, widths, strict=True)
        ]
        return "\n".join("  ".join(map(format, row, styles)).rstrip() for row in cells)

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in row)
            for index, row in enumerate(self._cells())
            for tag in ["td" if index else "th"]
        )
        return f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>"


def draw_chart(regions: Table) -> str:
    """A bar for each region, stacked by category."""
    longest = max((row[-1] for row in regions.rows), default=1)
    legend = " ".join(f'<span style="color:{c}">■</span> {name}' for name, c in COLOURS.items())
    lines = ["<div></div>", f"<div>{legend}</div>"]
    for region, *cycles, _ in regions.rows:
        bars = "".join(
            f'<div title="{name}: {count:,}" style="background:{colour};'
            f'width:{100 * count / longest:.2f}%"></div>'
            for (name, colour), count in zip(COLOURS.items(), cycles, strict=True)
        )
        lines.append(f"<div>{html.escape(cell_text(region))}</div>")
        lines.append(f'<div style="display:flex">{bars}</div>')
    layout = "display:grid;grid-template-columns:auto 1fr;gap:2px 1em;font-size:90%"
    return f'<div role="img" aria-label="Cycles by region" style="{layout}">{"".join(lines)}</div>'


class Profile:
    """The SQLite database at `path`, or else a temporary one. It shows its latest run."""

    def __init__(self, path: PathLike | None = None) -> None:
        self.path = Path(path or _native.scratch_folder(self) / "profile.db").absolute()

    def _open(self) -> _native.Pointer:
        profile = _native.call(library.gpnpu_profile_open, os.fsencode(self.path), 0)
        return _native.own(profile, library.gpnpu_profile_close)

    @functools.cached_property
    def connection(self) -> sqlite3.Connection:
        self._open()  # refuses a file that is not a profile, which connecting might create
        return sqlite3.connect(self.path)

    def query(self, statement: str, *parameters: Any) -> Table:
        cursor = self.connection.execute(statement, parameters)
        return Table([column[0] for column in cursor.description or []], cursor)

    def regions(self) -> Table:
        """The latest run's cycles by region and category, summed over the cores."""
        return self.query(REGION_CYCLES)

    def __str__(self) -> str:
        """What `gpnpu report` prints."""
        text = _native.call(library.gpnpu_profile_report, self._open(), ctypes.c_int64(0))
        return _native.decode(ctypes.string_at(_native.own(text, library.g_free)))

    def _repr_html_(self) -> str:
        regions = self.regions()
        return draw_chart(regions) + regions._repr_html_()
