"""What a page costs beside the job that it shows."""

import pytest

import fastmc
from fastmc.report import cluster_page, detection_page
from support.datasets import reference_split


@pytest.mark.parametrize("name", ["ml-100k", "ml-1m"])
@pytest.mark.parametrize(
    ("job", "page"), [(fastmc.CDMC(6, 6, n_jobs=1), cluster_page), (fastmc.AttackDetector(n_jobs=1), detection_page)]
)
def test_a_page(race, report, name, job, page):
    ratings = fastmc.Ratings.from_frame(reference_split(name, graded=True).train)
    job.fit(ratings)
    race(f"{name}: the fit over {page.__name__}", lambda: page(job, ratings), lambda: job.fit(ratings), rounds=3)
    report(f"{name}: the size of {page.__name__}", f"{len(page(job, ratings).html) / 1e3:,.0f} kB")
