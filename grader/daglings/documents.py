"""Reading and writing the small files that people keep."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

import msgspec

from daglings.errors import DaglingsError

if TYPE_CHECKING:
    from zipfile import ZipFile

DRAFT_ENDING = ".daglings-draft"
Model = TypeVar("Model")


def read_toml(path: Path, model: type[Model], **known: Any) -> Model:
    try:
        return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")) | known, model)
    except UnicodeDecodeError:
        raise DaglingsError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise DaglingsError(f"{path}: {error}") from None


def require_format(path: Path, found: object, known: int) -> None:
    if found != known:
        raise DaglingsError(f"{path} has format {found}, and this daglings reads format {known}. Upgrade daglings.")


def write_whole(path: Path, content: bytes) -> None:
    with writing_whole(path) as file:
        file.write(content)


@contextmanager
def writing_whole(path: Path) -> Iterator[BinaryIO]:
    """Whatever interrupts this, the file holds either its old content or the new."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}{DRAFT_ENDING}")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def add_to_zip(archive: "ZipFile", name: str, content: bytes, executable: bool = False) -> None:
    """With a fixed date, so that the same content gives the same zip."""
    from zipfile import ZIP_DEFLATED, ZipInfo

    member = ZipInfo(name)
    member.external_attr = (0o100755 if executable else 0o100644) << 16
    archive.writestr(member, content, ZIP_DEFLATED)
