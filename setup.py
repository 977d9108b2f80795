"""The packages and the Cython kernel. `kernels/` installs as `fastmc.kernels`, which keeps its bare name out of
site-packages."""

import sys

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

# Sums may be reordered, which lets them use vectors. Unlike -ffast-math, this keeps infinities and the CPU's modes.
_FLAGS = ["-O3", "-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math", "-fno-math-errno"]
_LASSO = Extension(
    "fastmc.kernels.clustering.lasso",
    ["kernels/clustering/lasso.pyx"],
    extra_compile_args=[] if sys.platform == "win32" else _FLAGS,
)

setup(
    packages=[name.replace("kernels", "fastmc.kernels") for name in find_packages(include=["fastmc*", "kernels*"])],
    include_package_data=False,  # the wheel holds package_data, and nothing else that the source distribution has
    package_dir={"fastmc": "fastmc", "fastmc.kernels": "kernels"},
    package_data={
        "fastmc": ["py.typed", "report/templates/*"],
        "fastmc.kernels.clustering": ["*.pyi", "*.pyx", "*.pxi"],
    },
    ext_modules=cythonize([_LASSO], build_dir="build/cython"),
)
