"""The Wright map: people, raters and item thresholds on one vertical scale."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy

from stanmi.figures import canvas
from stanmi.figures.canvas import BLUE, CHARACTER, GREEN, PALE, VERMILION, dots
from stanmi.figures.labels import shortened, trimmed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_NAMED = 30
HEIGHT, WIDEST = 4.8, 10
LINES = 34


@canvas.drawing
def wright_map(
    people: tuple[str, pd.Series],
    facets: Mapping[str, pd.Series],
    thresholds: pd.DataFrame,
    ylabel: str,
    notes: Sequence[str] = (),
) -> "Figure":
    """Scores and each facet's locations by title, and `thresholds` with `item`, `term` and `location`."""
    from stanmi.figures.figure import StandaloneFigure

    terms = [
        term.replace("|", "|\n") if len(term) > 8 else term for term in shortened(thresholds["term"], 30)
    ]
    column = CHARACTER * max((len(line) for term in terms for line in term.splitlines()), default=0) + 0.2
    thresholds = thresholds.assign(term=terms)
    thresholds, note = trimmed(thresholds, "item", max(1, int(WIDEST / column)), "items")
    x, items = pd.factorize(thresholds["item"])
    names = shortened(items, 24)
    widths = [1.4, *(0.8 + CHARACTER * max(map(len, _names(own)), default=6) for own in facets.values())]
    widths.append(max(1.2, column * len(items)))
    longest = CHARACTER * max(map(len, names), default=0)
    upright = longest * len(items) > widths[-1]
    size = max(sum(widths) + 0.8, 5), HEIGHT + longest * upright
    figure = StandaloneFigure(figsize=size, dpi=200, layout="constrained")
    panels = figure.subplots(1, len(widths), sharey=True, width_ratios=widths)
    everything = np.concatenate([people[1], *facets.values(), thresholds["location"]])
    low, high = everything.min() - 0.04 * np.ptp(everything), everything.max() + 0.04 * np.ptp(everything)
    bins = np.linspace(low, high, LINES + 1)

    _histogram(panels[0], people[1], bins, BLUE)
    panels[0].set(ylim=(low, high), ylabel=ylabel)
    panels[0].invert_xaxis()
    for axes, locations in zip(panels[1:-1], facets.values(), strict=True):
        if len(locations) > MOST_NAMED:
            _histogram(axes, locations, bins, VERMILION)
        else:
            _named(axes, locations.sort_values(), bins)
    panels[-1].plot(x, thresholds["location"], **dots(GREEN, marker="s"), gid="threshold")
    for place, term, location in zip(x, thresholds["term"], thresholds["location"], strict=True):
        panels[-1].annotate(term, (place, location), (4, 0), textcoords="offset points", va="center", size=7)
    panels[-1].set_xticks(range(len(items)), names, rotation=90 * upright)
    panels[-1].set_xlim(-0.3, max(len(items), 1) - 0.15)
    for axes, title, width in zip(panels, [people[0], *facets, "Item thresholds"], widths, strict=True):
        axes.set_title(canvas.titles_for([title], width)[0][0])
        axes.grid(axis="y", color="#EBEBEB", linewidth=0.6)
    return canvas.finish(figure, notes=[*notes, note])


def _names(locations: pd.Series) -> list[str]:
    return shortened(locations.index, 20) if len(locations) <= MOST_NAMED else []


def _histogram(axes: "Axes", values: pd.Series, bins: np.ndarray, colour: str) -> None:
    axes.hist(values, bins.tolist(), orientation="horizontal", color=colour, edgecolor="white", linewidth=0.4)
    axes.locator_params(axis="x", integer=True, nbins=3)
    axes.set_xlabel("Count")


def _named(axes: "Axes", locations: pd.Series, bins: np.ndarray) -> None:
    """Names are moved as little as will keep them a line apart, which is an isotonic regression."""
    apart = (bins[1] - bins[0]) * np.arange(len(locations))
    lowest, highest = (bins[0] + bins[1]) / 2, (bins[-2] + bins[-1]) / 2 - apart[-1]
    heights = scipy.optimize.isotonic_regression(locations.to_numpy() - apart).x.clip(lowest, highest) + apart
    for name, location, height in zip(_names(locations), locations, heights, strict=True):
        axes.plot([0.1, 0.3], [location, height], color=PALE, linewidth=0.5)
        axes.text(0.32, height, name, va="center", size=7)
    axes.plot(np.full(len(locations), 0.1), locations, **dots(VERMILION), markersize=3.5, gid="location")
    axes.set(xlim=(0, 1), xticks=[])
