import pytest

from tests.contract.jobs import ESTIMATORS, CommandJob, PythonJob


@pytest.fixture(params=ESTIMATORS)
def estimator(request):
    return ESTIMATORS[request.param]


@pytest.fixture(params=[PythonJob, CommandJob], ids=["python", "command"])
def job(request, estimator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return request.param(estimator)


@pytest.fixture(scope="module")
def table(stars):
    """Few enough stars for many fits."""
    return stars[stars.user.str.len() <= 3].reset_index(drop=True)


@pytest.fixture(scope="module")
def votes(table):
    return table.assign(rating=(table.rating >= 4).astype(int))
