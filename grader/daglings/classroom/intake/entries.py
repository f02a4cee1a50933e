"""Files in folders and in zips, seen alike."""

import io
import os
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from daglings.errors import DaglingsError
from daglings.runtime.limits import MEGABYTE

MOST_FILES = 20_000
ZIP_BYTES = 100 * MEGABYTE
NOT_WORK = {"__macosx", "__pycache__", "backups", "node_modules", "site-packages", "venv"}


@dataclass(frozen=True, slots=True)
class Entry:
    path: PurePosixPath
    read: Callable[[int], bytes]
    """At most so many bytes. Raises DaglingsError with the reason if it cannot."""
    attempt: int = 0


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in NOT_WORK


def file_entry(path: Path, inside: Path) -> Entry:
    return Entry(PurePosixPath(path.relative_to(inside)), partial(_read_file, path, inside))


def folder_entries(folder: Path) -> Iterator[Entry]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        yield from (file_entry(Path(parent, name), folder) for name in sorted(files) if not is_clutter(name))


def zip_entries(source: Path | io.BytesIO) -> list[Entry]:
    try:
        archive = zipfile.ZipFile(source)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise DaglingsError("it is not a zip file that can be read") from None
    members = ((PurePosixPath(member.filename.replace("\\", "/")), member) for member in archive.infolist())
    return [
        Entry(path, partial(_read_member, archive, member))
        for path, member in sorted(members, key=lambda pair: pair[0])
        # `..` counts as clutter, so that no member can pose as part of another student's folder.
        if path.name
        and not (member.filename.endswith(("/", "\\")) or path.is_absolute() or any(map(is_clutter, path.parts)))
    ]


def inner_entries(entry: Entry) -> list[Entry]:
    """The files of a zip that a student handed in."""
    content = entry.read(ZIP_BYTES + 1)
    if len(content) > ZIP_BYTES:
        raise DaglingsError(f"it is larger than {ZIP_BYTES // MEGABYTE} MB")
    if content.count(b"PK\x01\x02") > MOST_FILES:  # Each file's record starts so. Listing them all is the cost.
        raise DaglingsError(f"it holds more than {MOST_FILES:,} files")
    return [Entry(entry.path / inner.path, inner.read, entry.attempt) for inner in zip_entries(io.BytesIO(content))]


def _read_file(path: Path, inside: Path, most: int) -> bytes:
    if not Path(os.path.realpath(path)).is_relative_to(inside.resolve()):
        raise DaglingsError("it is a link that leads outside the submission")
    if not path.is_file():
        raise DaglingsError("it is not an ordinary file")
    try:
        with path.open("rb") as file:
            return file.read(min(most, path.stat().st_size))
    except OSError as error:
        raise DaglingsError(str(error.strerror).lower()) from None


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, most: int) -> bytes:
    if stat.S_ISLNK(member.external_attr >> 16):
        raise DaglingsError("it is a link")
    # Python unpacks the other methods a whole block at a time, however large that turns out.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise DaglingsError("it is packed with an unusual method")
    try:
        with archive.open(member) as file:
            return file.read(most)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, OSError):
        raise DaglingsError("it is damaged or has a password") from None
