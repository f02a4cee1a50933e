"""Reading and writing the small files that people keep."""

import os
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from daglings.errors import DaglingsError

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
    """Whatever interrupts this, the file holds either its old content or the new."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
