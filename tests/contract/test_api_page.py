"""docs/api.md lists every public name with its real signature."""

import inspect
import operator
import re

import fastmc
from tests.helpers import ROOT

# Members without an underscore that only the package itself uses.
INTERNAL_MEMBERS = {
    "GS1MC.model_",
    "GS1MC.sound_model_",
    "GS1MC.plan_fit",
    "ImplicitRecommender.model_",
    "ImplicitRecommender.sound_model_",
    "CDMC.plan_fit",
    "Ratings.by_user",
    "Ratings.subset",
    "Ratings.summary_with",
    "Ratings.with_meaning",
}


def documented():
    """Each name in the first column of the API page, with its parameters if it shows any."""
    page = (ROOT / "docs/api.md").read_text("utf-8")
    cells = re.findall(r"(?m)^\| (`.*?`) \|", page)
    return dict(re.findall(r"`([\w.]+)([^`]*)`", " ".join(cells)))


DOCUMENTED_CALLS = {name: parameters for name, parameters in documented().items() if parameters}


def resolve(name):
    return operator.attrgetter(name)(fastmc)


def parameters_of(name):
    """Without `self`, and without annotations."""
    parameters = inspect.signature(resolve(name)).parameters.values()
    return [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]


def public_members(cls):
    """Its own, and those from internal base classes, as far as a public base class does not have them too."""
    public_bases = [base for base in cls.__mro__[1:] if base.__name__ in fastmc.__all__]
    members = set(inspect.get_annotations(cls))
    for base in cls.__mro__:
        is_inherited = any(issubclass(public_base, base) for public_base in public_bases)
        if base.__module__.startswith("fastmc.") and not is_inherited:
            members |= set(vars(base))
    return {member for member in members if not re.fullmatch(r"_.*|set_\w+_request", member)}


def test_the_api_page_has_the_real_signatures():
    real = {name: str(inspect.Signature(parameters_of(name))).replace("'", '"') for name in DOCUMENTED_CALLS}
    assert real == DOCUMENTED_CALLS


def test_the_api_page_has_every_public_name_and_no_other():
    names = {*fastmc.__all__, *(f"report.{name}" for name in fastmc.report.__all__)}
    for name in list(names):
        if inspect.isclass(resolve(name)):
            names |= {f"{name}.{member}" for member in public_members(resolve(name))}
    assert names - INTERNAL_MEMBERS - set(documented()) == set()
    for name in set(documented()) - names:
        assert resolve(name)
