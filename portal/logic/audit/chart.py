"""The geometry of a stacked bar chart, in percent, so that it fits any width."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from portal.base.jsontext import JsonObject

BAR_WIDTH_RATIO = 0.72
# One failure among a million calls must still be seen.
MIN_HEIGHT = 1.0


def stacked_bars(rows: Mapping[str, Mapping[str, Any]], series: Sequence[str]) -> JsonObject:
    """A bar for each row, given by its start. A row has a count for any of `series`."""
    columns = [{name: row.get(name, 0) for name in series} for row in rows.values()]
    ticks = _ticks(max((sum(counts.values()) for counts in columns), default=0))
    column_width = 100 / max(len(columns), 1)
    bars = [
        {
            "start": start,
            "counts": counts,
            "x": round((index + (1 - BAR_WIDTH_RATIO) / 2) * column_width, 2),
            "width": round(column_width * BAR_WIDTH_RATIO, 2),
            "segments": list(_segments(counts, ticks[0])),
        }
        for index, (start, counts) in enumerate(zip(rows, columns, strict=True))
    ]
    return {"bars": bars, "ticks": ticks}


def _segments(counts: Mapping[str, int], highest: int) -> Iterator[tuple[str, float, float]]:
    """The series, top and height of each part of a bar."""
    heights = {name: max(100 * n / highest, MIN_HEIGHT) for name, n in counts.items() if n}
    # The minimum height can push a full bar over 100%.
    scale = 100 / max(sum(heights.values()), 100)
    top = 100.0
    for name, height in heights.items():
        top -= height * scale
        yield name, round(max(top, 0), 2), round(height * scale, 2)


def _ticks(highest: int) -> list[int]:
    """The grid lines, from the top down: at most four steps of 1, 2 or 5 times a power of ten."""
    power = 10 ** int(math.log10(max(highest / 4, 1)))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 4 >= highest)
    return list(range(max(math.ceil(highest / step), 1) * step, -1, -step))
