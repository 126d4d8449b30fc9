"""The report's figures, drawn by matplotlib. It uses no pyplot and changes no global setting."""

import io
import textwrap

import matplotlib.text
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.figure import Figure

from mws.report.chart import Boxes, Chart, Dots, Lines, Scale, Slices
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
    height = 1.4 + chart.height / 85 if chart.picture is None else 6.4
    figure = ReportFigure((9 if chart.wide else 6, height), layout="constrained")
    axes = figure.add_subplot()
    if chart.picture is not None and chart.scale:
        edges = chart.x.start, chart.x.end, chart.y.start, chart.y.end
        axes.imshow(chart.picture, extent=edges, interpolation="none")
        _draw_scale(figure, [axes], chart.scale)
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
    """Three pictures to a row, at about the width of a journal's page."""
    columns = min(3, len(slices.pictures))
    rows, ink = -(-len(slices.pictures) // columns), "white" if slices.dark else "black"
    width = 2.4 if columns > 1 else 3.6
    size = max(5, width * columns), 1.2 + rows * (0.3 + min(5, width / slices.aspect))
    figure = ReportFigure(size, layout="constrained")
    cells = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes in cells:
        axes.set_axis_off()
    for axes, (label, picture) in zip(cells, slices.pictures, strict=False):
        axes.imshow(picture, extent=(0, 100, 100, 0), aspect=1 / slices.aspect, interpolation="none")
        axes.set_title(label, fontsize="small")
    for axes, frame in zip(cells, slices.frames, strict=False):
        for side, place, align in zip(frame.sides, (6, 94), ("left", "right"), strict=True):
            axes.text(place, 2, side, color=ink, ha=align, va="top", fontweight="bold")
        if frame.cross:
            (x, y), style = frame.cross, {"color": ink, "alpha": 0.55, "linewidth": 0.6}
            axes.plot([0, x - 5, np.nan, x + 5, 100], [y] * 5, scalex=False, scaley=False, **style)
            axes.plot([x] * 5, [0, y - 5, np.nan, y + 5, 100], scalex=False, scaley=False, **style)
    _draw_scale(figure, cells.tolist(), slices.scale)
    return figure


def _draw_scale(figure: Figure, beside: list[Axes], scale: Scale) -> None:
    colours = ScalarMappable(Normalize(0, 100), LinearSegmentedColormap.from_list("scale", scale.colours))
    bar = figure.colorbar(colours, ax=beside, location="bottom", shrink=0.6, aspect=35, pad=0.03)
    ticks = [(0, scale.ends[0]), *scale.ticks, (100, scale.ends[1])]
    bar.set_ticks([place for place, _ in ticks], labels=[label for _, label in ticks], fontsize="small")
    bar.set_label(scale.label)
