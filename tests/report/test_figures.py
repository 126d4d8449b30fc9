import io

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Text
from sklearn.metrics import confusion_matrix

from mws.report.axes import number_axis
from mws.report.figures import draw
from mws.report.map_charts import thinned
from mws.report.run import page_of


def panel(result, name):
    return next(section.panels[name] for section in page_of(result).sections if name in section.panels)


def test_figures_show_the_result_and_leave_matplotlib_as_it_was(study):
    result, before = study("volume"), dict(matplotlib.rcParams.copy())
    figures = result.figures()
    assert {"predictions", "baselines", "null", "pattern", "partition", "elevations"} <= set(figures)
    dots = figures["predictions"].axes[0].collections[-1].get_offsets()
    np.testing.assert_array_equal(dots, np.column_stack([result.data.y, result.predictions]))
    bars = figures["null"].axes[0].collections[0].get_paths()
    assert sum(bar.vertices[:, 1].max() for bar in bars) == 39
    assert figures["pattern"]._repr_png_().startswith(b"\x89PNG")
    assert dict(matplotlib.rcParams.copy()) == before


def test_the_confusion_matrix_is_scikit_learns(study):
    result, counts = study("two_classes"), np.zeros((2, 2))
    for text in draw(panel(result, "confusion")).axes[0].texts:
        counts[text.xy[::-1]] = int(text.get_text())
    np.testing.assert_array_equal(counts, confusion_matrix(result.data.y, result.predictions))


def test_the_net_diagram_has_one_line_for_each_weight_that_is_left(study):
    result = study("pruned")
    member = result.model.ensemble.voters[0].net
    weights = np.count_nonzero(member.pruning.hidden_weights) + np.count_nonzero(member.hidden.output_weights)
    lines = draw(panel(result, "network")).axes[0].collections[:-3]
    assert sum(len(each.get_segments()) for each in lines) == weights > 0


@pytest.mark.filterwarnings("ignore:Glyph")  # a machine may have no CJK font
@pytest.mark.parametrize("name", ["pattern", "partition", "elevations"])
def test_names_are_not_read_as_mathtext(study, name):
    result = study("hostile")
    chart = panel(result, name)
    figure = draw(chart._replace(title="$a_{$"))
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert sum("$a_{$" in text.get_text() for text in figure.findobj(Text)) > 1


def test_axes_hold_their_values_at_any_scale():
    rng = np.random.default_rng(0)
    for _ in range(300):
        scale = 10.0 ** rng.integers(-20, 20)
        values = scale * (rng.normal(size=rng.integers(1, 5)) + rng.choice([0, 1e4]))
        axis = number_axis("", values)
        assert (axis.percent(values) > 0).all() and (axis.percent(values) < 100).all()
        assert 2 <= len(axis.ticks) <= 7
        for place, label in axis.ticks:
            assert float(label.replace("−", "-").replace(",", "")) == pytest.approx(place, abs=1e-5 * scale)


def test_a_long_curve_keeps_its_peaks():
    values = np.random.default_rng(0).normal(size=91_283)
    values[[5, -1]] = 9, -9
    kept = thinned(values)
    assert len(kept) <= 1400 and {5, len(values) - 1} <= set(kept.tolist())
