"""The drawing code that the families share, on made-up tables."""

import gc
import io
import subprocess
import sys
import weakref

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from PIL import Image

from stanmi.figures.canvas import Series
from stanmi.figures.forest import forest, ordered
from stanmi.figures.heatmap import heatmap
from stanmi.figures.labels import shortened
from stanmi.figures.means import means_by_method
from stanmi.figures.network import network
from stanmi.figures.wright import wright_map
from stanmi.tables import crossed
from tests.figures.reading import assert_forest, forest_points, legend, marked, names, note, written

ODD = ["$x_1$ and $", "_hidden", r"a\$b\alpha"]


def estimates(**labels):
    table = crossed(**labels)
    mean = np.random.default_rng(0).normal(size=len(table))
    return table.assign(mean=mean, lower=mean - 1, upper=mean + 1)


def test_labels_stay_text_whatever_the_users_settings():
    table = estimates(row=[f"{label} row" for label in ODD], series=ODD)
    with matplotlib.rc_context({"text.parse_math": True, "axes.formatter.use_mathtext": True}):
        for figure in (forest(table, "x"), heatmap(table, "x", Series("g", ODD))):
            texts = written(figure)
            assert {*table.row, *ODD} <= set(texts)
            assert not any("mathdefault" in text for text in texts)


def test_drawing_leaves_no_trace():
    before, open_figures = dict(matplotlib.rcParams.copy()), pyplot.get_fignums()
    figure = forest(estimates(row=ODD), "x")
    picture, size = figure._repr_png_()
    assert Image.open(io.BytesIO(picture)).width == pytest.approx(2 * size["width"], abs=2)
    assert dict(matplotlib.rcParams.copy()) == before and pyplot.get_fignums() == open_figures
    alive = weakref.ref(figure)
    del figure
    gc.collect()
    assert alive() is None


def test_importing_stanmi_leaves_slow_libraries_until_they_are_needed():
    slow = {"matplotlib", "jinja2", "arviz_stats", "scipy.stats", "scipy.optimize", "formulaic"}
    code = f"import stanmi, sys; sys.exit(bool(sys.modules.keys() & {slow}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_shortened_labels_stay_apart():
    labels = [
        f"{'How often do you feel ' * 2}{mood}{' during the working week' * 2}" for mood in ("sad", "glad")
    ]
    assert len(set(shortened(labels))) == 2
    assert len(shortened(labels[:1])[0]) == 36
    assert shortened(["two\nlines\0", 3.0]) == ["two lines ", "3"]


def test_a_group_keeps_its_colour():
    series = Series("g", ["north", "south", "east"])
    assert series.styles(["south", "east"])["east"] == series.styles(series.labels)["east"]
    assert Series("girl", [0, 1]).entries([1]) == ["girl = 1"]


def test_a_long_forest_runs_on_and_then_keeps_the_flagged_rows():
    table = estimates(row=[f"E{i}" for i in range(400)]).assign(flagged=lambda table: table.index % 50 == 49)
    assert_forest(figure := forest(table[:70], "x"), table[:70], row=table.row[:70])
    assert len(figure.axes) == 2 and not note(figure)
    drawn = forest_points(figure := forest(table.assign(size=table["mean"].abs()), "x"))
    assert f"Only {len(drawn)} of 400 rows" in note(figure) and drawn.flagged.sum() == 8
    assert table["mean"][~table.row.isin(drawn.row)].abs().max() < drawn["mean"][~drawn.flagged].abs().min()


def test_thousands_of_raters_go_by_rank():
    table = estimates(row=range(3000))
    (axes,) = ordered(table, "Severity", "raters").axes
    assert list(marked(axes, "estimate")[0].get_ydata()) == sorted(table["mean"], reverse=True)
    thresholds = pd.DataFrame({"item": ["a"], "term": ["0|1"], "location": [0.0]})
    panels = wright_map(("People", table["mean"]), {"Raters": table["upper"]}, thresholds, "Trait").axes
    assert sum(bar.get_width() for bar in panels[1].patches) == 3000


@pytest.mark.parametrize(("n_methods", "role"), [(3, "series"), (7, "panel")])
def test_means_across_methods(n_methods, role):
    table = estimates(method=[f"method {k}" for k in range(n_methods)], group=["AT", "BE", "CH"])
    figure = means_by_method(table, 0.95)
    assert_forest(figure, table, row=table.group, **{role: table.method})
    assert names(figure.axes[0].yaxis) == list(table.groupby("group")["mean"].mean().nlargest(3).index)
    assert legend(figure) == list(table.method.unique()) * (role == "series")


def test_long_labels_stay_inside_the_picture():
    long = [f"{k} United Kingdom of Great Britain and Northern Ireland" for k in range(26)]
    label = "Difference in the probability of a 1 at equal mastery, each group minus the reference group"
    few, many = estimates(row=long[:4], series=long[:3]), estimates(row=long[:4], series=long)
    for figure in (forest(few, label), forest(many, label), heatmap(many, label, Series("g", long))):
        figure.draw_without_rendering()
        drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
        assert drawn.x0 >= 0 and drawn.y0 >= 0 and drawn.x1 <= width and drawn.y1 <= height


@pytest.mark.parametrize("pairs", [[], ["AB", "AC", "BD", "CD"], ["AB", "BC", "AC", "AD", "BD", "CD"]])
def test_no_box_hides_another_or_an_arrow(pairs):
    nodes = pd.DataFrame({"name": list("ABCDE"), "caption": "50% / 60%", "flagged": False})
    edges = pd.DataFrame(
        [(*pair, "1.00", False) for pair in pairs], columns=["parent", "child", "caption", "flagged"]
    )
    figure = network(nodes, edges, "", [])
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for gid in ("node", "edge") for text in marked(figure.axes[0], gid)]
    assert len(boxes) == 5 + len(pairs) and all(box.count_overlaps(boxes) == 1 for box in boxes)
