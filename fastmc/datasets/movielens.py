"""MovieLens. Its owners set the terms: it is for research, and may not be passed on."""

import logging
import os
import zipfile
from pathlib import Path
from typing import Literal

import pooch

from fastmc.data.ratings import Ratings
from fastmc.errors import check_choice
from fastmc.io.readers.reading import read_ratings
from fastmc.runtime.atomic import replacing
from fastmc.runtime.locations import FilePath, local_path

_GROUPLENS = "https://files.grouplens.org/datasets/movielens"
# The archive's MD5 sum, and the file of ratings in it.
_MOVIELENS = {
    "100k": ("0e33842e24a9c977be4e0107933c0723", "u.data"),
    "1m": ("c4d9eecfca2ab87c1945afe126590906", "ratings.dat"),
}
_OTHER_NAMES = "ratings.csv", "ratings.csv.gz"


def load_movielens(size: Literal["100k", "1m"] = "100k", *, cache: FilePath | None = None) -> Ratings:
    """Load MovieLens 100K or 1M (Harper and Konstan 2015).

    It is read from ml-100k/ or ml-1m/ in the folder that FASTMC_DATA names, if it is there. Otherwise it is
    downloaded from GroupLens once.

    Parameters
    ----------
    size : {"100k", "1m"}, default="100k"
        The data set.
    cache : path, optional
        Where the download is kept. By default, the user's cache folder.

    Returns
    -------
    Ratings
        Stars from 1 to 5, with their times.
    """
    check_choice("size", size, tuple(_MOVIELENS))
    name = f"ml-{size}"
    md5, file = _MOVIELENS[size]
    folder = local_path(pooch.os_cache("fastmc") if cache is None else cache)
    if local := os.environ.get("FASTMC_DATA"):
        for local_name in (file, *_OTHER_NAMES):
            path = Path(local, name, local_name).expanduser()
            if path.is_file():
                return read_ratings(path)
    path = folder / name / file
    if not path.is_file():
        with zipfile.ZipFile(_download(name, md5, folder)) as archive:
            path.parent.mkdir(exist_ok=True)
            for member in "README", file:  # the README holds the terms
                with replacing(path.with_name(member)) as scratch:
                    scratch.write_bytes(archive.read(f"{name}/{member}"))
    return read_ratings(path)


def _download(name: str, md5: str, folder: Path) -> str:
    def to_our_logger(record: logging.LogRecord) -> bool:
        logging.getLogger("fastmc").info(record.getMessage())
        return False

    url = f"{_GROUPLENS}/{name}.zip"
    pooch.get_logger().addFilter(to_our_logger)  # otherwise pooch would print
    try:
        return str(pooch.retrieve(url, f"md5:{md5}", f"{name}.zip", folder))
    except (OSError, ValueError) as error:  # a wrong checksum is a ValueError
        raise OSError(
            f"{url} could not be downloaded to {folder}: {error} "
            "Try again, name another folder with cache=, or unpack it in the folder that FASTMC_DATA names."
        ) from error
    finally:
        pooch.get_logger().removeFilter(to_our_logger)
