"""Tells whose files are whose, in each platform's download."""

import os
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PurePosixPath

import msgspec
import yaml

from daglings.checks.scoring import printable
from daglings.classroom.intake.entries import Entry, file_entry, folder_entries, is_clutter, zip_entries
from daglings.classroom.people import Key
from daglings.errors import DaglingsError
from daglings.runtime.limits import MEGABYTE

CANVAS = re.compile(
    r"(?:(?:(?P<late_anon>LATE_)?(?P<anon>anon_[A-Za-z0-9]+))|(?P<name>\w+?)(?P<late>_LATE)?_(?P<user>\d+))"
    r"_(?:(?P<attachment>\d+)_(?P<file>.+)|(?:text|link)\.html)"
)
MOODLE = re.compile(r"(?P<prefix>(?P<name>.+)_(?P<participant>\d+)_assignsubmission_)(?:file|onlinetext)_?(?P<file>.*)")
REPOSITORIES = re.compile(r"(?P<prefix>.+?)(?:-submissions|_submissions_[\d_T]+)")
GRADESCOPE_METADATA = "submission_metadata.yml"
LOOSE_WORK = (".zip", ".py", ".ipynb")


@dataclass
class HandIn:
    student: str
    keys: list[Key]
    """What may identify the student in a roster or gradebook, surest first."""
    sources: list[Callable[[], Iterable[Entry]]]
    feedback_name: str = ""
    """The name under which the platform takes a file back for this student."""
    late: bool | None = None
    submitted: datetime | None = None
    repository: Path | None = None

    def entries(self) -> Iterator[Entry]:
        return (entry for source in self.sources for entry in source())


@dataclass
class _Top:
    """A file or folder at the top of the download."""

    name: str
    entries: Callable[[], Iterable[Entry]]
    is_folder: bool
    on_disk: Path | None = None


class _Submitter(msgspec.Struct, rename=lambda name: f":{name}"):
    name: str | None = None
    sid: str | None = None
    email: str | None = None


class _Submission(msgspec.Struct, rename=lambda name: f":{name}"):
    submitters: list[_Submitter] = msgspec.field(default_factory=list)
    created_at: str | None = None


@dataclass
class _Class:
    by_identity: dict[Key, HandIn] = field(default_factory=dict)

    def add(self, hand_in: HandIn) -> None:
        if earlier := self.by_identity.get(hand_in.keys[0]):
            hand_in.sources += earlier.sources
            hand_in.late = hand_in.late or earlier.late
            hand_in.submitted = max(filter(None, (hand_in.submitted, earlier.submitted)), default=None)
        self.by_identity[hand_in.keys[0]] = hand_in


def hand_ins(download: Path, leave_out: Path) -> list[HandIn]:
    if not download.exists():
        raise DaglingsError(f"{download} does not exist.")
    try:
        tops = _on_disk(download, leave_out) if download.is_dir() else _in_zip(zip_entries(download))
    except DaglingsError as error:
        raise DaglingsError(f"{download}: {error}. Name a folder or a zip of submissions.") from None
    name = download.resolve().stem if download.is_file() else download.resolve().name
    while len(tops) == 1 and tops[0].is_folder and _is_wrapper(tops[0], inner := _inside(tops[0], leave_out), name):
        name, tops = tops[0].name, inner
    found, metadata = _Class(), _gradescope_metadata(tops)
    for top in tops:
        for hand_in in _read_top(top, name, metadata):
            found.add(hand_in)
    if not found.by_identity:
        raise DaglingsError(f"{download} holds no submissions. Expected a folder for each student, or a download.")
    namesakes = Counter(hand_in.student.casefold() for hand_in in found.by_identity.values())
    for (_, identity), hand_in in found.by_identity.items():
        hand_in.student = printable(hand_in.student).replace("\n", " ")
        if namesakes[hand_in.student.casefold()] > 1 and identity != hand_in.student:
            hand_in.student = f"{hand_in.student} ({identity})"
    return sorted(found.by_identity.values(), key=lambda hand_in: (hand_in.student.casefold(), hand_in.student))


def last_commit(repository: Path) -> tuple[str, datetime] | None:
    """A repository's own settings can name programs to run, so this uses a command and settings that run none."""
    command = ["git", "--git-dir", str(repository), "rev-list", "-1", "--timestamp", "HEAD", "--"]
    variables = {"PATH": os.environ.get("PATH", os.defpath), "GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1"}
    with suppress(OSError, subprocess.SubprocessError, ValueError, OverflowError):
        seconds, commit = subprocess.run(
            command, env=variables, capture_output=True, timeout=20, check=True
        ).stdout.split()
        return commit.decode(), datetime.fromtimestamp(int(seconds), UTC)
    return None


def _read_top(top: _Top, download_name: str, metadata: dict[str, _Submission]) -> Iterator[HandIn]:
    if found := MOODLE.fullmatch(top.name):
        keys = [("participant", found["participant"]), ("name", found["name"])]
        source = partial(_renamed, top, found["file"], 0)
        yield HandIn(found["name"], keys, [source], f"{found['prefix']}file_feedback.html")
    elif not top.is_folder and (found := CANVAS.fullmatch(top.name)):
        source = partial(_renamed, top, found["file"] or top.name, int(found["attachment"] or 0))
        feedback = f"{top.name.removesuffix(found['file'])}feedback.html" if found["file"] else ""
        late = bool(found["late"] or found["late_anon"])
        yield HandIn(
            found["name"] or found["anon"], [("canvas", found["user"] or found["anon"])], [source], feedback, late
        )
    elif top.name in metadata and metadata[top.name].submitters:
        yield from _gradescope_hand_ins(top, metadata[top.name])
    elif top.is_folder:
        git = top.on_disk / ".git" if top.on_disk else None
        repository = git if git and git.is_dir() and not git.is_symlink() else None
        prefix = f"{found['prefix']}-".lower() if (found := REPOSITORIES.fullmatch(download_name)) else None
        if prefix and top.name.lower().startswith(prefix):
            login = top.name[len(prefix) :]
            yield HandIn(login, [("github", login)], [top.entries], repository=repository)
        else:
            tails = [top.name[dash.end() :] for dash in re.finditer("-", top.name)] if repository else []
            keys = [("any", top.name), *(("github", tail) for tail in tails)]
            yield HandIn(top.name, keys, [top.entries], repository=repository)
    elif (path := PurePosixPath(top.name)).suffix.lower() in LOOSE_WORK:
        yield HandIn(path.stem, [("any", path.stem)], [top.entries])


def _gradescope_hand_ins(top: _Top, submission: _Submission) -> Iterator[HandIn]:
    submitted = None
    with suppress(ValueError):
        submitted = datetime.fromisoformat(str(submission.created_at).replace(" Z", "Z"))
        submitted = submitted if submitted.tzinfo else submitted.replace(tzinfo=UTC)
    source = partial(_renamed, top, "", int(re.sub(r"\D", "", top.name) or 0))
    for person in submission.submitters:
        known = [("email", person.email), ("id", person.sid), ("name", person.name), ("any", top.name)]
        keys = [(kind, str(value)) for kind, value in known if value]
        yield HandIn(person.name or keys[0][1], keys, [source], submitted=submitted)


def _gradescope_metadata(tops: list[_Top]) -> dict[str, _Submission]:
    for top in tops:
        if top.name == GRADESCOPE_METADATA and not top.is_folder:
            try:
                document = yaml.load(next(iter(top.entries())).read(500 * MEGABYTE), yaml.CBaseLoader)
                return msgspec.convert(document, dict[str, _Submission])
            except (yaml.YAMLError, msgspec.ValidationError) as error:
                raise DaglingsError(f"{GRADESCOPE_METADATA} cannot be read: {error}") from None
    return {}


def _renamed(top: _Top, file_name: str, attempt: int) -> Iterator[Entry]:
    for entry in top.entries():
        yield replace(
            entry, path=entry.path if top.is_folder else PurePosixPath(file_name or top.name), attempt=attempt
        )


def _is_wrapper(top: _Top, inner: list[_Top], download_name: str) -> bool:
    """Whether a lone folder holds the class rather than one student."""
    names = [each.name for each in inner]
    if REPOSITORIES.fullmatch(top.name) or GRADESCOPE_METADATA in names:
        return True
    if names and all(MOODLE.fullmatch(name) or CANVAS.fullmatch(name) for name in names):
        return True
    zipped_up = not top.on_disk and not MOODLE.fullmatch(top.name) and "exercises" not in names
    return zipped_up and (top.name == download_name or sum(each.is_folder for each in inner) > 1)


def _inside(top: _Top, leave_out: Path) -> list[_Top]:
    return _on_disk(top.on_disk, leave_out) if top.on_disk else _in_zip(top.entries())


def _on_disk(folder: Path, leave_out: Path) -> list[_Top]:
    return [
        _Top(path.name, partial(folder_entries, path), True, path)
        if path.is_dir()
        else _Top(path.name, partial(list, [file_entry(path, folder)]), False)
        for path in sorted(folder.iterdir())
        if not is_clutter(path.name) and path.resolve() != leave_out.resolve()
    ]


def _in_zip(entries: Iterable[Entry]) -> list[_Top]:
    groups: dict[tuple[str, bool], list[Entry]] = defaultdict(list)
    for entry in entries:
        first, *rest = entry.path.parts
        groups[first, bool(rest)].append(replace(entry, path=PurePosixPath(*rest or [first])))
    return [_Top(name, members.copy, is_folder) for (name, is_folder), members in groups.items()]
