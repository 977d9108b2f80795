"""A name leads to one place: no two source files of the package share one, and no two classes."""

import collections
import re

from tests.helpers import ROOT


def source_files():
    """Stubs are left out, since each describes the file of the same name."""
    for folder in "fastmc", "kernels":
        for pattern in "*.py", "*.pyx":
            yield from (ROOT / folder).rglob(pattern)


def repeated(paths_by_name):
    return {name: paths for name, paths in paths_by_name.items() if len(paths) > 1}


def test_no_two_source_files_share_a_name():
    paths_by_name = collections.defaultdict(list)
    for path in source_files():
        if path.stem != "__init__":
            paths_by_name[path.stem].append(str(path.relative_to(ROOT)))
    assert "gs1mc" in paths_by_name
    assert repeated(paths_by_name) == {}


def test_no_two_classes_share_a_name():
    paths_by_name = collections.defaultdict(list)
    for path in source_files():
        # A regular expression reads Cython too. A leading underscore does not make a name different.
        for name in re.findall(r"(?m)^\s*(?:cdef )?class _*(\w+)[(:]", path.read_text("utf-8")):
            paths_by_name[name].append(str(path.relative_to(ROOT)))
    assert "GS1MC" in paths_by_name
    assert repeated(paths_by_name) == {}
