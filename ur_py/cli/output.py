"""All that `urinfo` prints goes through here, so that foreign text stays text."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

REPORT_FORMAT = 1
_FORMULA_STARTS = ("=", "+", "-", "@")


def plain(text: str) -> str:
    """Printable ASCII, whatever the locale. Anything else is escaped as Python would."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(char if " " <= char <= "~" else ascii(char)[1:-1] for char in text)


def say(lines: Iterable[str]) -> None:
    print("".join(f"{plain(line)}\n" for line in lines), end="")


def complain(text: str) -> None:
    """A stderr that cannot be written must not change the exit status."""
    try:
        if sys.stderr:
            sys.stderr.write(f"urinfo: {plain(text)}\n")
            sys.stderr.flush()
    except OSError:
        sys.stderr = None


def json_text(kind: str, fields: dict[str, Any]) -> str:
    import json

    return json.dumps({"format": REPORT_FORMAT, "kind": kind, **fields}, indent=2)


def say_json(kind: str, fields: dict[str, Any]) -> None:
    print(json_text(kind, fields))


def say_json_rows(kind: str, fields: dict[str, Any], name: str, rows: Iterable[Any]) -> None:
    """A report that ends in a long list, a line for each row: indenting is far slower."""
    import json

    head = json.dumps({"format": REPORT_FORMAT, "kind": kind, **fields, name: []})
    print(head.removesuffix("]}") + ",".join(f"\n  {json.dumps(row)}" for row in rows) + "\n]}")


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """No cell is a formula to a spreadsheet."""
    import csv
    import io

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        return "'" * value.lstrip().startswith(_FORMULA_STARTS) + plain(value)

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """Aligned columns; the first row is the heading. A missing value shows as `-`."""
    cells = [["-" if cell is None else plain(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
