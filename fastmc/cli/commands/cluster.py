"""The `cluster` command."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import fastmc
from fastmc.cli.fit_options import ATTRIBUTE_NAMES, FitOptions, LargeFitOptions, fit_model, save_model
from fastmc.cli.input_options import RatingOptions
from fastmc.cli.opinion_output import show_axes, show_votes
from fastmc.cli.options import AllowShrink, AllowUnknown, KeepHistory, RatingsFiles, Threads
from fastmc.cli.output import MISSING_NUMBER, Output, TableOutput
from fastmc.cli.panels import CLUSTERING, OUTPUT
from fastmc.cli.paths import PathRole
from fastmc.cli.registration import Command
from fastmc.cli.report_options import MapOptions, name_lookups

if TYPE_CHECKING:
    import pandas as pd

_N_EXAMPLES = 3  # the typical members, and the distinctive items, that are shown for each cluster


@dataclass
class ClusterOptions:
    """The parameters that `CDMC` adds to those of `GS1MC`."""

    user_clusters: Annotated[int | None, CLUSTERING.option("How many; by default found from the data.", min=1)] = None
    item_clusters: Annotated[int | None, CLUSTERING.option("The same for items.", min=1)] = None
    by: Annotated[
        Literal["opinion", "choice"],
        CLUSTERING.option("Group by how people rate, or by what they choose to rate."),
    ] = "opinion"
    method: Annotated[
        Literal["mixture", "ssc"],
        CLUSTERING.option("A Gaussian mixture, or the paper's sparse subspace clustering."),
    ] = "mixture"

    def make_estimator(self, fitting: FitOptions, threads: int | None) -> "fastmc.CDMC":
        if fitting.solver != FitOptions.solver:
            raise fastmc.InputError("cluster takes no --solver. For the paper's method, use --method ssc.")
        parameters = fitting.common_parameters(threads)
        return fastmc.CDMC(self.user_clusters, self.item_clusters, by=self.by, method=self.method, **parameters)


def cluster(
    files: RatingsFiles,
    output: TableOutput,
    page: MapOptions,
    reading: RatingOptions,
    clustering: ClusterOptions,
    fitting: FitOptions,
    large_fit: LargeFitOptions,
    out: Annotated[Path | None, OUTPUT.table("The users' clusters"), PathRole.USER_CLUSTERS] = None,
    items_out: Annotated[Path | None, OUTPUT.file("A table of the items' clusters."), PathRole.ITEM_CLUSTERS] = None,
    votes_out: Annotated[
        Path | None, OUTPUT.file("A table of how each cluster voted on each item."), PathRole.VOTE_SHARES
    ] = None,
    model_out: Annotated[Path | None, OUTPUT.file("The model, which also predicts."), PathRole.MODEL] = None,
    init: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="An older model: clusters keep its numbers."),
        PathRole.OLD_MODEL,
    ] = None,
    history: KeepHistory = True,
    allow_unknown: AllowUnknown = False,
    allow_shrink: AllowShrink = False,
    threads: Threads = None,
) -> None:
    """Discover groups of users and of items.

    Prints what sets each group apart, what divides the groups, and what they agree on.
    --out writes each user's cluster and its probability.
    """
    if not history and model_out is None:
        raise fastmc.InputError("--no-history is for a model file. Name one with --model-out.")
    output.check_csv_ids([out, items_out, votes_out])
    page.check_labels_are_used(output)

    model = clustering.make_estimator(fitting, threads)
    old_model = None if init is None else fastmc.load(init)
    ratings = reading.read_ratings(files, threads, output, old_model)
    attributes = fitting.read_attributes(ratings, reading.encoding, threads)
    output.check_no_formulas([ratings.users.ids, *_attribute_ids(attributes, "user")], [out])
    output.check_no_formulas([ratings.items.ids, *_attribute_ids(attributes, "item")], [items_out, votes_out])
    labels = page.read_labels(ratings, reading.encoding, threads)

    arguments = {"init": old_model, "allow_shrink": allow_shrink, "allow_unknown": allow_unknown}
    fit_model(model, ratings, output, **arguments, **large_fit.fit_arguments(), **attributes)
    show_clusters(model, labels, output)
    if out:
        output.write_table([model.user_clusters_.reset_index()], out)
    if items_out:
        output.write_table([model.item_clusters_.reset_index()], items_out)
    if votes_out:
        output.write_table([model.vote_shares()], votes_out)
    if model_out:
        save_model(model, model_out, history, output, scheduler=large_fit.scheduler)
    if page.report:
        page.write(fastmc.report.cluster_page, files, output, model, ratings, **labels)


def show_clusters(model: "fastmc.CDMC", labels: Mapping[str, Any], output: Output) -> None:
    name_of = name_lookups(labels)
    distinctive_items = model.distinctive_items(_N_EXAMPLES)
    like_rates = model.like_rates()
    output.show(model.summary())
    output.record(summary=model.summary(), distinctive_items=distinctive_items, like_rates=like_rates.to_numpy())

    for kind in "user", "item":
        sizes = model.cluster_sizes(kind)
        typical_members = model.typical_members(kind, _N_EXAMPLES)
        output.record(**{f"{kind}_clusters": sizes, f"typical_{kind}s": typical_members})
        if len(sizes) == 1:
            continue
        for number, members in typical_members.groupby("cluster"):
            output.show(f"\n{kind.title()} cluster {number}: {sizes['size'][number]:,} {kind}s")
            output.show(f"  typical: {'; '.join(map(name_of[kind], members[kind]))}")
            if kind == "user":
                _show_tastes(distinctive_items[distinctive_items["cluster"] == number], name_of["item"], output)

    if model.by == "opinion":
        show_axes(model, name_of["item"], output)
    show_votes(model, name_of["item"], output)
    if like_rates.size > 1:
        output.show("\nThe share of likes, from each user cluster to each item cluster\n")
        output.show(like_rates.to_string(float_format="{:.0%}".format, na_rep=MISSING_NUMBER))


def _show_tastes(distinctive_items: "pd.DataFrame", title_of: Callable[[Any], str], output: Output) -> None:
    for more_or_less, items in distinctive_items.groupby("likes_it", sort=False):
        output.show(f"  likes {more_or_less} than others:")
        for row in items.itertuples():
            output.show(f"    {title_of(row.item)} ({row.like_rate:.0%} against {row.others_like_rate:.0%})")


def _attribute_ids(attributes: Mapping[str, Any], kind: str) -> list[Any]:
    """The ids in the files of groups and features. They get a cluster too, even without ratings."""
    return [attributes[name].index for name in ATTRIBUTE_NAMES[kind] if name in attributes]


COMMAND = Command(
    cluster,
    preloads=["estimators.cdmc"],
    examples=[
        "cluster ratings.csv --out clusters.csv --report clusters.html --titles items.csv",
        "cluster ratings.csv --report clusters.html --colour-users people.csv age",
        "cluster votes.csv --user-clusters 2 --likes 1,2,3 --dislikes 4,5,6 --missing 9",
        "cluster ratings.csv --by choice --item-clusters 10 --items-out shelves.csv",
    ],
)
