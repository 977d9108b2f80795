"""The `cluster` command."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import fastmc
from fastmc.cli.commands.fit import fit_and_tell, save_and_tell
from fastmc.cli.options import (
    AllowShrink,
    AllowUnknown,
    FitOptions,
    History,
    LargeFitOptions,
    RatingOptions,
    RatingsFiles,
    Threads,
)
from fastmc.cli.output import Output, TableOutput
from fastmc.cli.panels import CLUSTERING, OUTPUT
from fastmc.cli.paths import Role
from fastmc.cli.reporting import MapOptions, namers

if TYPE_CHECKING:
    import pandas as pd

Basis = Literal["opinion", "choice"]
Method = Literal["mixture", "ssc"]

_NAMED = 3  # typical members, and distinctive items, of each cluster


@dataclass
class ClusterOptions:
    """The parameters that CDMC adds to those of a fit."""

    user_clusters: Annotated[int | None, CLUSTERING.option("How many; by default found from the data.", min=1)] = None
    item_clusters: Annotated[int | None, CLUSTERING.option("The same for items.", min=1)] = None
    by: Annotated[Basis, CLUSTERING.option("Group by how people rate, or by what they choose to rate.")] = "opinion"
    method: Annotated[Method, CLUSTERING.option("The mixture, or the paper's loop.")] = "mixture"

    def estimator(self, fitting: FitOptions, threads: int | None) -> "fastmc.CDMC":
        parameters = fitting.estimator(threads).get_params()
        if parameters.pop("solver") != FitOptions.solver:
            raise fastmc.InputError("cluster takes no --solver. For the paper's method, use --method ssc.")
        parameters |= {"by": self.by, "method": self.method}
        return fastmc.CDMC(self.user_clusters, self.item_clusters, **parameters)


def cluster(
    ratings: RatingsFiles,
    output: TableOutput,
    page: MapOptions,
    reading: RatingOptions,
    clustering: ClusterOptions,
    fitting: FitOptions,
    large: LargeFitOptions,
    out: Annotated[Path | None, OUTPUT.table("The users' clusters"), Role.USER_CLUSTERS] = None,
    items_out: Annotated[Path | None, OUTPUT.file("A table of the items' clusters."), Role.ITEM_CLUSTERS] = None,
    model_out: Annotated[Path | None, OUTPUT.file("The model, which also predicts."), Role.MODEL] = None,
    init: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="An older model: clusters keep its numbers."),
        Role.OLD_MODEL,
    ] = None,
    history: History = True,
    allow_unknown: AllowUnknown = False,
    allow_shrink: AllowShrink = False,
    threads: Threads = None,
) -> None:
    """Discover groups of users and of items.

    Prints what marks each group. --out writes each user's cluster and its probability.

    fastmc cluster ratings.csv --out clusters.csv --report clusters.html --titles items.csv
    fastmc cluster ratings.csv --report clusters.html --colour-users people.csv age
    fastmc cluster votes.csv --user-clusters 2 --likes 1,2,3 --dislikes 4,5,6 --missing 9
    fastmc cluster ratings.csv --by choice --item-clusters 10 --items-out shelves.csv
    """
    if not (history or model_out):
        raise fastmc.InputError("--no-history is for a model file. Name one with --model-out.")
    output.check_csv_ids(filter(None, [out, items_out]))
    page.check_shown(output)
    model = clustering.estimator(fitting, threads)
    older = None if init is None else fastmc.load(init)
    attributes = fitting.attributes(reading.encoding, threads)
    data = reading.read(ratings, threads, output, older)
    for kind, ids, path in ("user", data.users.ids, out), ("item", data.items.ids, items_out):
        described = [table.index for name, table in attributes.items() if name.startswith(kind)]
        output.check_texts(ids, *described, paths=filter(None, [path]))
    labels = page.labels(data, reading.encoding, threads)
    warm_start = {"init": older, "allow_shrink": allow_shrink}
    fit_and_tell(model, data, output, allow_unknown=allow_unknown, **warm_start, **large.arguments(), **attributes)
    tell_clusters(model, output, **labels)
    for path, frame in (out, model.user_clusters_), (items_out, model.item_clusters_):
        if path:
            output.table([frame.reset_index()], path)
    if model_out:
        save_and_tell(model, model_out, history, output)
    if page.report:
        page.write(fastmc.report.cluster_page, ratings, output, model, data, **labels)


def tell_clusters(model: "fastmc.CDMC", output: Output, **labels: Any) -> None:
    output.say(model.summary())
    named = namers(labels)
    distinctive, rates = model.distinctive_items(_NAMED), model.like_rates()
    output.record(summary=model.summary(), distinctive_items=distinctive, like_rates=rates.to_numpy())
    for kind in "user", "item":
        sizes, typical = model.cluster_sizes(kind), model.typical_members(kind, _NAMED)
        output.record(**{f"{kind}_clusters": sizes, f"typical_{kind}s": typical})
        for number, members in typical.groupby("cluster") if len(sizes) > 1 else ():
            output.say(f"\n{kind.title()} cluster {number}: {sizes['size'][number]:,} {kind}s")
            output.say(f"  typical: {'; '.join(map(named[kind], members[kind]))}")
            if kind == "user":
                _tell_tastes(distinctive[distinctive["cluster"] == number], named["item"], output)
    if rates.size > 1:
        output.say("\nThe share of likes, from each user cluster to each item cluster\n")
        output.say(rates.to_string(float_format="{:.0%}".format, na_rep="-"))


def _tell_tastes(items: "pd.DataFrame", title: Callable[[Any], str], output: Output) -> None:
    for way, rows in items.groupby("likes_it", sort=False):
        rates = zip(map(title, rows["item"]), rows["like_rate"], rows["others_like_rate"], strict=True)
        listed = "; ".join(f"{item} ({own:.0%} against {others:.0%})" for item, own, others in rates)
        output.say(f"  likes {way} than others: {listed}")
