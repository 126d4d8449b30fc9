"""The report's figures, drawn by matplotlib. It uses no pyplot and changes no global setting."""

import io
import textwrap

import matplotlib.text
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.figure import Figure

from mws.report.chart import Boxes, Chart, Dots, Lines, Slices
from mws.report.labels import encodable
from mws.report.page import Page

_POINTS = 0.75  # in a pixel of the page
_CJK_FONTS = ("Noto Sans CJK SC", "WenQuanYi Micro Hei", "Arial Unicode MS", "Microsoft YaHei")


class ReportFigure(Figure):
    """Shows itself in a notebook that has not imported pyplot."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


def draw_figures(page: Page) -> dict[str, Figure]:
    """Returns each figure of the report by name. Its caption is its `get_label()`."""
    panels = {name: panel for section in page.sections for name, panel in section.panels.items()}
    return {name: draw(panel) for name, panel in panels.items() if isinstance(panel, Chart | Slices)}


def draw(panel: Chart | Slices) -> Figure:
    figure = _draw_chart(panel) if isinstance(panel, Chart) else _draw_slices(panel)
    figure.suptitle(textwrap.fill(panel.title, 50))
    figure.set_label(panel.caption)
    fallbacks = sorted(set(_CJK_FONTS) & set(font_manager.get_font_names()))
    for text in figure.findobj(matplotlib.text.Text):  # names come from the user, and are not mathtext
        plain = encodable(text.get_text())
        text.set(text=plain, parse_math=False, usetex=False, fontfamily=[*text.get_fontfamily(), *fallbacks])
    return figure


def _draw_chart(chart: Chart) -> Figure:
    figure = ReportFigure((9 if chart.wide else 6, 1.4 + chart.height / 85), layout="constrained")
    axes = figure.add_subplot()
    artists = [_draw_mark(axes, mark, order) for order, mark in enumerate(chart.marks, start=1)]
    for text in chart.texts:
        offset = {"left": 6, "center": 0, "right": -6}[text.side], 0
        note = axes.annotate(text.text, (text.x, text.y), offset, textcoords="offset points")
        note.set(ha=text.side, va="center", color=text.colour, zorder=len(artists) + 1)
    for drawn, axis in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        drawn.set_ticks([place for place, _ in axis.ticks], [label for _, label in axis.ticks])
        drawn.set_label_text(axis.label)
        if axis.grid:
            drawn.grid(color="#e8ecf1")
    axes.set(xlim=(chart.x.start, chart.x.end), ylim=(chart.y.start, chart.y.end), axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    if labels := [mark.label for mark in chart.legend]:
        handles = [artist for artist, mark in zip(artists, chart.marks, strict=True) if mark.label]
        figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    return figure


def _draw_mark(axes: Axes, mark: Dots | Lines | Boxes, order: int) -> Artist:
    if isinstance(mark, Dots):
        area = (_POINTS * mark.size) ** 2
        return axes.scatter(mark.x, mark.y, area, mark.colour, alpha=mark.opacity, linewidths=0, zorder=order)
    if isinstance(mark, Lines):
        lines = LineCollection(list(mark.points), colors=mark.colour, linewidths=_POINTS * mark.width)
        lines.set(linestyle="--" if mark.dashed else "-", zorder=order)
        return axes.add_collection(lines)
    corners = mark.rows[:, [[0, 2], [1, 2], [1, 3], [0, 3]]]
    colours = [to_rgba(mark.colour, opacity) for opacity in mark.rows[:, 4]]
    return axes.add_collection(PolyCollection(list(corners), facecolors=colours, linewidths=0, zorder=order))


def _draw_slices(slices: Slices) -> Figure:
    count = len(slices.pictures)
    width = min(4, 10 / count)
    size = max(5, width * count), 1.7 + min(5, width / slices.aspect)
    figure = ReportFigure(size, layout="constrained")
    row = figure.subplots(1, count, squeeze=False)[0]
    for axes, (label, picture) in zip(row, slices.pictures, strict=True):
        axes.imshow(picture, extent=(0, slices.aspect, 0, 1), interpolation="nearest")
        axes.set_title(label, fontsize="small")
        axes.set_axis_off()
    scale = ScalarMappable(Normalize(-1, 1), LinearSegmentedColormap.from_list("signed", slices.colours))
    bar = figure.colorbar(scale, ax=row, location="bottom", shrink=0.4, aspect=30)
    bar.set_ticks([-1, 0, 1], labels=[slices.ends[0], "0", slices.ends[1]])
    return figure
