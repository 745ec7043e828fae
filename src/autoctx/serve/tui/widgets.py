"""A pane of wrapped text, a table and a learning curve.

All fit the terminal's width, and the first two keep their place when updated.
"""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import ClassVar

from rich.segment import Segment
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from autoctx.core.scale import MetricScale
from autoctx.core.text import score
from autoctx.reports.views import Point
from autoctx.serve.tui.wording import STYLES, Paragraph, Tone, facts, line, spelled_out

LINES_AT_ONCE = 100
GAP, NARROWEST = 2, 8


class Reader(ScrollView, can_focus=True):
    """Paragraphs that scroll. They are wrapped a few at a time, so that a long diff holds no key up."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {f"reader--{tone}" for tone in STYLES}
    DEFAULT_CSS = """
    Reader {
        overflow-x: hidden;
        scrollbar-size-horizontal: 0;
        scrollbar-gutter: stable;
        & > .reader--strong { text-style: bold; }
        & > .reader--muted { color: $text-muted; }
        & > .reader--live { color: $text-primary; }
        & > .reader--good { color: $text-success; }
        & > .reader--warn { color: $text-warning; }
        & > .reader--bad { color: $text-error; }
    }
    """

    class Wrapped(Message):
        """The paragraphs can be read."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.paragraphs: Sequence[Paragraph] = ()
        self._rows: list[tuple[str, Tone]] = []
        self._laid_out: tuple[Sequence[Paragraph], int] = ((), 0)

    def show(self, paragraphs: Sequence[Paragraph]) -> None:
        self.paragraphs = paragraphs
        self.on_resize()

    def on_resize(self) -> None:
        wanted = self.paragraphs, self.scrollable_content_region.width
        if wanted[1] and wanted != self._laid_out:  # a hidden tab has no width
            self._laid_out = wanted
            self._wrap()

    @work(exclusive=True)
    async def _wrap(self) -> None:
        (paragraphs, width), rows = self._laid_out, []
        lines = ((text, one) for one in paragraphs for text in spelled_out(one.text).split("\n"))
        for number, (text, one) in enumerate(lines, 1):
            parts = Text(text).wrap(self.app.console, max(width - len(one.margin), 2))
            rows += [(one.margin + part.plain, one.tone) for part in parts]
            if not number % LINES_AT_ONCE:
                await asyncio.sleep(0)
        self._rows, self.virtual_size = rows, Size(width, len(rows))
        self.refresh(layout=True)
        if rows:
            self.post_message(self.Wrapped())

    def render_line(self, y: int) -> Strip:
        at = self.scroll_offset.y + y
        text, tone = self._rows[at] if at < len(self._rows) else ("", "plain")
        style = self.get_component_rich_style(f"reader--{tone}")
        return Strip([Segment(text, style)]).adjust_cell_length(self.size.width, self.rich_style)


class _Rows(OptionList):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "select", "Open")]


class Table(Vertical):
    """Rows of one line each, by key. The cursor stays with its row when others come or go."""

    DEFAULT_CSS = """
    Table {
        & > Static { color: $text-muted; height: 1; }
        & > OptionList, & > OptionList:focus {
            height: 1fr;
            background: transparent;
            background-tint: transparent;
            scrollbar-gutter: stable;
            text-wrap: nowrap;
        }
        & > OptionList > .option-list--option-highlighted { background: transparent; text-style: none; }
        & > OptionList:focus > .option-list--option-highlighted { background: $primary 35%; }
    }
    """

    def __init__(self, *titles: str, id: str) -> None:
        super().__init__(id=id)
        self._titles = [line(title) for title in titles]
        self._head, self._list = Static(), _Rows(compact=True)
        self.rows: Mapping[str, Sequence[Content]] = {}

    def compose(self) -> ComposeResult:
        yield self._head
        yield self._list

    @property
    def chosen(self) -> str | None:
        option = self._list.highlighted_option
        return option.id if option else None

    def show(self, rows: Mapping[str, Sequence[Content]]) -> None:
        if list(rows.items()) != list(self.rows.items()):
            self.rows = rows
            self.on_resize()

    def on_resize(self) -> None:
        columns = zip(self._titles, *self.rows.values(), strict=True)
        widths = [max(cell.cell_length for cell in column) for column in columns]
        room = self.size.width - 1 - GAP * (len(widths) - 1)
        for _ in range(min(sum(widths) - room, sum(max(width - NARROWEST, 0) for width in widths))):
            widths[widths.index(max(widths))] -= 1

        def fitted(cells: Sequence[Content]) -> Content:
            cut = (cell.truncate(w, ellipsis=True, pad=True) for cell, w in zip(cells, widths, strict=True))
            return Content(" " * GAP).join(cut)

        in_use = self._list.highlighted or self.screen.focused is self._list  # or it stays with the newest
        chosen, scrolled = self.chosen if in_use else None, self._list.scroll_y
        self._head.update(fitted(self._titles))
        self._list.set_options(Option(fitted(cells), key) for key, cells in self.rows.items())
        self._list.highlighted = self._list.get_option_index(chosen) if chosen and chosen in self.rows else 0
        self._list.scroll_to(y=scrolled, animate=False, immediate=True)


KEPT, DROPPED = "\N{BLACK CIRCLE}", "\N{MULTIPLICATION SIGN}"
LEGEND = facts(line("─ best draft", "live"), line(f"{KEPT} kept", "good"), f"{DROPPED} rolled back")
Cells = dict[tuple[int, int], tuple[str, Tone]]
"""By column, and by row from the bottom."""


def figure(value: float | None, gauge: MetricScale | None) -> str:
    """Format a score, or a study's measurement."""
    if gauge is None:
        return score(value)
    return "fails" if value is None else f"{value:.5g}" if gauge.metric else f"{value:.3g}x"


def measure(gauge: MetricScale | None) -> str:
    if gauge is None:
        return "Score on learn cases"
    better = "lower" if gauge.lower_is_better else "higher"
    return f"{gauge.metric}, where {better} is better" if gauge.metric else "Speed against the baseline"


def drawn(points: Sequence[Point], gauge: MetricScale | None, width: int, height: int) -> Content:
    """Draw the best draft as a line, and each generation's child as a mark."""
    if not points:
        return line("No generation has finished.", "muted")
    steps = [(0, points[0].parent_value), *((p.generation_index, p.best) for p in points)]
    best = [(x, y) for x, y in steps if y is not None]
    marks = [
        (p.generation_index, p.value, p.gate_decision) for p in points if p.child and p.value is not None
    ]
    values = [y for _, y in best] + [y for _, y, _ in marks]
    if not values:
        return line("No attempt has been scored yet.", "muted")
    low, high, rows, end = min(values), max(values), max(height - 1, 2), max(len(points), 2)
    if low == high:
        low, high = (low - (abs(low) or 1) / 10, high + (abs(high) or 1) / 10) if gauge else (0, 1)
    labels = {row: figure(low + (high - low) * row / (rows - 1), gauge) for row in (0, rows // 2, rows - 1)}
    margin = max(map(len, labels.values()))
    columns = max(width - margin - 2, 2)

    def place(x: int, y: float) -> tuple[int, int]:
        return round(x / end * (columns - 1)), round((y - low) / (high - low) * (rows - 1))

    cells = _path([place(x, y) for x, y in best])
    cells |= {place(x, y): (DROPPED, "muted") for x, y, decision in marks if decision != "advance"}
    cells |= {place(x, y): (KEPT, "good") for x, y, decision in marks if decision == "advance"}
    lines = []
    for row in reversed(range(rows)):
        axis = f"{labels.get(row, ''):>{margin}} {'┤' if row in labels else '│'}"
        signs = (cells.get((column, row), (" ", "plain")) for column in range(columns))
        lines.append(Content.assemble(line(axis, "muted"), *((sign, STYLES[tone]) for sign, tone in signs)))
    across = "0" + "generation".center(columns - 1 - len(str(end))) + str(end)
    return Content("\n").join([*lines, line(" " * (margin + 2) + across, "muted")])


def _path(places: Sequence[tuple[int, int]]) -> Cells:
    """Join the places in steps, since a draft's score holds until the next generation ends."""
    cells: Cells = {}
    for (left, before), (right, after) in pairwise(dict(places).items()):
        cells |= {(column, before): ("─", "live") for column in range(left, right + 1)} | cells
        if before != after:
            cells |= {(right, row): ("│", "live") for row in range(min(before, after), max(before, after))}
            leaving, arriving = "╯╭" if after > before else "╮╰"
            cells |= {(right, before): (leaving, "live"), (right, after): (arriving, "live")}
    return cells or dict.fromkeys(places, ("─", "live"))


class Curve(Widget):
    DEFAULT_CSS = "Curve { text-wrap: nowrap; text-overflow: clip; }"
    points: Sequence[Point] = ()
    gauge: MetricScale | None = None

    def show(self, points: Sequence[Point], gauge: MetricScale | None) -> None:
        self.points, self.gauge = points, gauge
        now = f"{figure(points[0].parent_value, gauge)} → {figure(points[-1].best, gauge)}" if points else ""
        self.border_title = facts(line(measure(gauge), "strong"), line(now), "it only steers the search")
        self.border_subtitle = LEGEND
        self.refresh()

    def render(self) -> Content:
        return drawn(self.points, self.gauge, *self.size)
