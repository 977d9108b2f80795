"""The package's public names, which load on first use."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import fastmc
from tests.helpers import run_python


def test_importing_the_package_loads_no_numerical_library():
    assert run_python("import sys, fastmc; print('numpy' in sys.modules, fastmc.metrics.auc.__name__)") == "False auc\n"


def test_type_checkers_see_the_same_names():
    typed = re.findall(r"from (\S+) import (\w+) as \2\n", Path(fastmc.__file__).read_text())
    assert {(getattr(fastmc, name).__module__, name) for name in fastmc.__all__} == {
        (module, name) for module, name in typed if module != "fastmc"
    }
    assert set(fastmc.__all__) <= set(dir(fastmc))
    assert not hasattr(fastmc, "absent")


def test_sources_that_hide_the_installed_package_explain_themselves(tmp_path):
    """As in a clone's root after `pip install .`. Without site-packages, no editable install is in reach."""
    shutil.copytree(Path(fastmc.__file__).parent, tmp_path / "fastmc", ignore=shutil.ignore_patterns("kernels"))
    result = subprocess.run(
        [sys.executable, "-SE", "-c", "import fastmc"], cwd=tmp_path, capture_output=True, text=True
    )
    assert f"ImportError: Python found fastmc's sources in {tmp_path / 'fastmc'}" in result.stderr
    assert "pip install -e" in result.stderr
