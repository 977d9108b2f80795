"""Every function, class and method on the API page lists its parameters in its docstring."""

import inspect
import re

import pytest

from tests.contract.test_api_page import DOCUMENTED_CALLS, parameters_of, resolve


def parameters_in_docstring(name):
    """The names in the Parameters section. An entry starts a line, and may name several: `a, b : int`."""
    docstring = inspect.getdoc(resolve(name)) or ""
    _, _, rest = docstring.partition("Parameters\n----------\n")
    section = re.split(r"(?m)^.+\n-{3,}$", rest)[0]
    entries = re.findall(r"(?m)^[\w*][^:\n]*", section)
    return set(re.findall(r"\w+", " ".join(entries)))


@pytest.mark.parametrize("name", DOCUMENTED_CALLS)
def test_the_docstring_lists_each_parameter(name):
    assert {parameter.name for parameter in parameters_of(name)} - parameters_in_docstring(name) == set()
