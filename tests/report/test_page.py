import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

import mws
from mws.report.run import page_of

ALWAYS = {"baselines", "pattern", "sensitivity", "peaks", "partition", "elevations", "committee", "methods"}


def report_html(result):
    return page_of(result).html()


class Page(HTMLParser):
    """The tags, and the text and attributes that follow each id."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.texts, self.attributes, self._part = [], {}, {}, ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self._part = dict(attrs).get("id", self._part)
        self.tags.append(tag)
        self.attributes.setdefault(self._part, []).append(dict(attrs))

    def handle_data(self, data):
        if data.strip():
            self.texts.setdefault(self._part, []).append(" ".join(data.split()))

    def values(self, name, part=None):
        parts = [part] if part else self.attributes
        return [found[name] for key in parts for found in self.attributes[key] if name in found]


@pytest.mark.parametrize(
    ("name", "present", "absent"),
    [
        ("unnamed", "predictions null suspects groups", "residuals confusion pruning basis"),
        ("spectrum", "mean eigen_images", "significant"),
        ("volume", "significant", "mean"),
        ("slice", "significant", ""),
        ("plane", "significant", ""),
        ("surface", "eigen_images", "significant"),
        ("noise", "predictions", "null"),
        ("two_classes", "confusion roc calibration", "predictions pattern_2 mistakes"),
        ("many_classes", "confusion mistakes pattern_4", "pattern_5"),
        ("targets", "predictions_4 pattern_4", "predictions_5"),
        ("cleaned", "significant", ""),
        ("committee", "terms", "pruning"),
        ("pruned", "pruning network", "basis"),
        ("bottleneck", "basis", "pruning"),
    ],
)
def test_each_kind_of_study_gets_its_own_offline_page(study, name, present, absent):
    result = study(name)
    page = Page(report_html(result))
    assert ALWAYS | set(present.split()) <= set(page.texts)
    assert not set(absent.split()) & set(page.texts)
    assert (
        list(page.texts)[1 + bool(result.findings)] == "verdict"
        and page.texts["verdict"][0] == result.verdict[0]
    )
    assert all(link.startswith(("data:", "#")) for link in page.values("src") + page.values("href"))
    assert not any("nan" in value or "inf" in value for value in page.values("d") + page.values("style"))


@pytest.mark.parametrize(
    ("name", "planted"),
    [("genes", "gene47"), ("unnamed", "47"), ("spectrum", "1046"), ("volume", "6, −17, 20")],
)
def test_the_planted_input_and_the_outlier_are_named(study, name, planted):
    page = Page(report_html(study(name)))
    assert page.texts["peaks"][6] == planted  # voxel (1, 2, 5) is at FLIPPED @ (1, 2, 5, 1)
    assert page.texts["suspects"][4] == study(name).data.ids[4]


def test_dots_lie_where_the_axis_says(study):
    result = study("genes")
    page = Page(report_html(result))
    dots = [path[1:-5].split(",") for path in page.values("d", "predictions") if path.endswith("h.001")]
    places = [float(style[7:-1]) for style in page.values("style", "predictions") if "bottom" in style]
    texts = page.texts["predictions"]
    labels = [
        float(text.replace("−", "-")) for text in texts[texts.index("predicted") + 1 :: 2][: len(places)]
    ]
    read_off = np.polyval(np.polyfit(places, labels, 1), np.array(dots, float)[:, 1])
    np.testing.assert_allclose(read_off, result.predictions, atol=0.01)


def test_the_methods_say_what_was_done_and_nothing_else(study):
    plain, cleaned = (Page(report_html(study(name))).texts["methods"][1] for name in ("noise", "cleaned"))
    for words in ("confounds (age)", "group's mean", "39 permutations of the labels within groups", "seed 7"):
        assert words in cleaned and words not in plain
    assert "No permutation test" in plain and f"mws {mws.__version__}" in plain


def test_noise_is_called_noise(study):
    page = report_html(study("noise"))
    assert 'class="no-skill"' in page and "nothing but noise" in page
    assert "nothing but noise" not in report_html(study("genes"))


def test_users_text_stays_text(study):
    result = study("hostile")
    page = Page(report_html(result).encode().decode())
    assert "script" not in page.tags and not page.values("onclick")
    assert set(result.data.notes) <= set(page.texts["read"])
    assert result.data.target_names[0] in page.texts["methods"][1]


def test_the_notebook_view_keeps_its_styles_in_a_frame(study):
    result = study("hostile")
    view = Page(result._repr_html_())
    assert view.tags == ["p", "strong", "iframe"]
    assert view.values("srcdoc") == [report_html(result)]


def test_the_page_does_without_matplotlib():
    code = "import sys, mws.report.page, mws.report.slices; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
