#!/bin/sh
# check.sh PYTHON: runs the three jobs with PYTHON on x86-64, and on an emulated aarch64, and compares the results.
# Run it in the root of a checkout that is installed for PYTHON, a path from there. It keeps its files in .arm/.
set -eu
python=$PWD/$1
folder=$PWD/.arm

require() {
    if ! command -v "$1" >/dev/null; then
        echo "This check needs $1. $2" >&2
        exit 1
    fi
}
require qemu-aarch64 "Install Debian's package qemu-user."
require aarch64-linux-gnu-gcc "Install Debian's packages gcc-aarch64-linux-gnu and libc6-dev-arm64-cross."
require micromamba "It fetches conda-forge's Python for aarch64. Install it, and put it on the PATH."

version=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')
prefix=$folder/python-$version
pip() {
    "$python" -m pip --quiet --disable-pip-version-check "$@"
}

if [ ! -x "$prefix/bin/python" ]; then
    echo "Fetching Python $version for aarch64"
    micromamba create --quiet --yes --prefix "$prefix" --platform linux-aarch64 \
        --override-channels --channel conda-forge "python=$version"
fi

echo "Building fastmc for aarch64"
rm -rf "$folder/dist" "$folder/packages" "$folder/results"
"$python" -m build --quiet --sdist --outdir "$folder/dist"
# The build runs on this machine. Only its C compiler and Python's headers are those for aarch64.
CC=aarch64-linux-gnu-gcc \
    LDSHARED="aarch64-linux-gnu-gcc -shared" \
    CFLAGS="-I$prefix/include/python$version" \
    SETUPTOOLS_EXT_SUFFIX=.so \
    pip wheel --no-deps --no-cache-dir --wheel-dir "$folder/dist" "$folder"/dist/*.tar.gz
pip install --no-deps --target "$folder/packages" "$folder"/dist/*.whl
rm -r "$folder/packages/bin"  # its command would start the wrong Python

echo "Fetching the libraries for aarch64, in the versions that are installed here"
pip freeze --exclude-editable >"$folder/versions.txt"
"$python" -c 'from importlib.metadata import requires; print(*requires("fastmc"), sep="\n")' |
    grep -v 'extra ==' >"$folder/requirements.txt"
pip install --target "$folder/packages" --only-binary :all: \
    --platform manylinux2014_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux_2_28_aarch64 \
    --requirement "$folder/requirements.txt" --constraint "$folder/versions.txt"

jobs=$PWD/tests/arm/jobs.py
mkdir "$folder/results"
"$python" -m tests.arm.inputs "$folder/results"
cd "$folder/results"
echo "Running the jobs on x86-64"
"$python" "$jobs" run
echo "Running the jobs on aarch64. Emulation takes several minutes."
# The Neoverse N1 is the core of many Arm servers.
PYTHONPATH=$folder/packages qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu neoverse-n1 "$prefix/bin/python" "$jobs" run
"$python" "$jobs" compare
