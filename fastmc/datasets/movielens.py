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
    """MovieLens 100K or 1M (Harper and Konstan 2015): stars from 1 to 5.

    It is read from ml-100k/ or ml-1m/ in the folder that FASTMC_DATA names, if it is there. Otherwise it is
    downloaded from GroupLens once, and kept in `cache`: by default, the user's cache folder.
    """
    check_choice("size", size, tuple(_MOVIELENS))
    name, (md5, file) = f"ml-{size}", _MOVIELENS[size]
    folder = local_path(pooch.os_cache("fastmc") if cache is None else cache)
    if local := os.environ.get("FASTMC_DATA"):
        for path in (Path(local, name, spelling).expanduser() for spelling in (file, *_OTHER_NAMES)):
            if path.is_file():
                return read_ratings(path)
    path = folder / name / file
    if not path.is_file():
        with zipfile.ZipFile(_downloaded(name, md5, folder)) as archive:
            path.parent.mkdir(exist_ok=True)
            for member in "README", file:  # the README holds the terms
                with replacing(path.with_name(member)) as scratch:
                    scratch.write_bytes(archive.read(f"{name}/{member}"))
    return read_ratings(path)


def _downloaded(name: str, md5: str, folder: Path) -> str:
    def to_our_logger(record: logging.LogRecord) -> bool:
        logging.getLogger("fastmc").info(record.getMessage())
        return False

    url = f"{_GROUPLENS}/{name}.zip"
    pooch.get_logger().addFilter(to_our_logger)  # it would print
    try:
        return str(pooch.retrieve(url, f"md5:{md5}", f"{name}.zip", folder))
    except (OSError, ValueError) as error:  # the latter for a wrong sum
        raise OSError(
            f"{url} could not be downloaded to {folder}: {error} "
            "Try again, name another folder with cache=, or unpack it in the folder that FASTMC_DATA names."
        ) from error
    finally:
        pooch.get_logger().removeFilter(to_our_logger)
