"""The figures, in the look of fastmc's reports."""

import io
import itertools

from matplotlib.figure import Figure
from PIL import Image

from fastmc.report.drawing import WHOLE_PAGE, colour_of, styled


@styled()
def curves(runs, figures, across):
    """A panel for each figure: each method's mean over the cases, in a band of one standard error."""
    picture = Figure((WHOLE_PAGE, 3.5), layout="constrained")
    for axes, figure in zip(picture.subplots(1, len(figures)), figures, strict=True):
        for number, (method, method_runs) in enumerate(runs.groupby("method", sort=False)):
            values = method_runs.groupby("case")[figure]
            mean = values.mean()
            error = values.sem()
            colour = colour_of(number)
            axes.plot(mean, color=colour, label=method.replace("`", ""))
            axes.fill_between(mean.index, mean - error, mean + error, color=colour, alpha=0.15, linewidth=0)
        axes.set(title=figure, xlabel=across)
    picture.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return _png(picture)


@styled()
def maps(places, profiles):
    """A row for each method: each side's places, coloured by their clusters and then by those of their profiles."""
    methods = places.groupby("method", sort=False)
    picture = Figure((WHOLE_PAGE, 2.2 * len(methods)), layout="constrained")
    for row, (method, method_places) in zip(picture.subplots(len(methods), 4, squeeze=False), methods, strict=True):
        for axes, (kind, colours) in zip(row, itertools.product(profiles, ("cluster", "profile")), strict=True):
            points = method_places[method_places.kind == kind].sample(frac=1, random_state=0)
            axes.scatter(points.x, points.y, 4, list(map(colour_of, points[colours])), linewidths=0)
            title = f"{kind.capitalize()}s by {'cluster' if colours == 'cluster' else profiles[kind]}"
            axes.set(xticks=[], yticks=[], title=title)
        row[0].set_ylabel(method)
    return _png(picture)


def _png(picture):
    """With a palette, which takes a third of the bytes."""
    full = io.BytesIO()
    small = io.BytesIO()
    picture.savefig(full, format="png", dpi=100)
    Image.open(full).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(small, "png", optimize=True)
    return small.getvalue()
