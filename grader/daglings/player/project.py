"""Reads a DAG file, a folder of DAGs or a project into the files of an Airflow home."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from daglings.course.mentions import Mentions, mentions_in
from daglings.course.trees import RESERVED
from daglings.errors import DaglingsError
from daglings.isolation.limits import MEGABYTE
from daglings.runtime.scenario import HOME

MOST_FILES, MOST_BYTES, LARGEST_FILE = 5_000, 100 * MEGABYTE, 20 * MEGABYTE
FOLDERS = ("dags", "plugins", "config", "include")
IGNORE_FILE = ".airflowignore"
NOT_PROJECT_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
NOT_AT_THE_TOP = {"airflow", *RESERVED}
"""The user's own Airflow home, and names that the play's home needs for itself."""
SETTINGS_AND_SECRETS = re.compile(
    r"airflow\.(?:cfg|db).*|airflow_settings\.ya?ml|webserver_config\.py|.*\.(?:env|generated)|standalone_admin_password\.txt"
)
PARSED = re.compile(r"dags/.*\.(?:py|zip)")
EXAMPLE_PLUGINS = "airflow.example_dags.plugins"


@dataclass
class Project:
    texts: dict[str, str] = field(default_factory=dict)
    binaries: dict[str, bytes] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    """How to show each of the user's files, by path in the home."""
    too_large: list[str] = field(default_factory=list)
    hidden: set[str] = field(default_factory=set)
    """Paths under `dags/` that are there only to be imported or read."""
    _bytes: int = 0

    def add(self, path: str, file: Path) -> None:
        if path in self.names:
            return
        shown = _shown(file)
        if (size := file.stat().st_size) > LARGEST_FILE:
            self.too_large.append(shown)
            return
        self._bytes += size
        if len(self.names) == MOST_FILES or self._bytes > MOST_BYTES:
            raise DaglingsError(
                f"That is too much to play: the limit is {MOST_FILES:,} files and {MOST_BYTES // MEGABYTE} MB, and was "
                f"passed at {shown}. Name a smaller folder, or move what the DAGs do not need."
            )
        content = file.read_bytes()
        try:
            self.put(path, content.decode(), shown)
        except UnicodeDecodeError:
            self.put(path, content, shown)

    def put(self, path: str, content: str | bytes, shown: str) -> None:
        self.names[path] = shown
        if isinstance(content, str):
            self.texts[path] = content
        else:
            self.binaries[path] = content

    def hide(self, paths: list[str]) -> None:
        self.hidden = {path.removeprefix("dags/") for path in paths if PARSED.fullmatch(path)}
        if patterns := [re.sub(r"[\[\]*?\\#]", "?", f"/{file}") for file in sorted(self.hidden)]:
            self.texts[f"dags/{IGNORE_FILE}"] = "\n".join([self.texts.get(f"dags/{IGNORE_FILE}", ""), *patterns, ""])

    def add_folder(self, place: str, folder: Path) -> None:
        if folder.is_dir() and not any(files_in(folder)):
            self.texts[f"{place}/.keep"] = ""  # Tasks may write to an empty folder.
        for file in files_in(folder, place == "dags" and folder.name != "dags"):
            self.add(f"{place}/{file.relative_to(folder)}", file)


def read_project(given: Path) -> Project:
    path, project = Path(os.path.abspath(given.expanduser())), Project()  # noqa: PTH100 - a link keeps its own name.
    if not path.exists():
        near = get_close_matches(path.name, os.listdir(path.parent) if path.parent.is_dir() else [], n=1)  # noqa: PTH208
        advice = f" Did you mean {given.with_name(near[0])}?" if near else ""
        raise DaglingsError(f"There is no file or folder {given}.{advice}")
    if not path.is_dir() and path.suffix != ".py":
        raise DaglingsError(f"{given} is not a DAG file: Airflow reads files that end in .py. Name one, or a folder.")
    dags = (
        path / "dags"
        if (path / "dags").is_dir()
        else next((up for up in (path, *path.parents) if up.name == "dags"), None)
    )
    if dags:
        for name in FOLDERS:
            project.add_folder(name, dags.with_name(name))
        _add_named(project, dags.parent, "", {entry for entry in dags.parent.iterdir() if entry.name not in FOLDERS})
        if not dags.is_relative_to(path):
            _play_only(project, f"dags/{path.relative_to(dags)}")
    elif path.is_dir():
        project.add_folder("dags", path)
        project.add_folder("plugins", path / "plugins")
        project.hide([path for path in project.names if path.startswith("dags/plugins/")])
    else:
        project.add(f"dags/{path.name}", path)
        _add_named(project, path.parent, "dags/", set(path.parent.iterdir()) - {path})
        _play_only(project, f"dags/{path.name}")
    if not any(PARSED.fullmatch(name) and name.removeprefix("dags/") not in project.hidden for name in project.names):
        raise DaglingsError(f"{given} holds no Python file that is visible and under {LARGEST_FILE // MEGABYTE} MB.")
    _make_include_importable(project)
    _register_example_plugins(project)
    return project


def files_in(folder: Path, may_have_logs: bool = False) -> Iterator[Path]:
    """Links are followed, as Airflow follows them, but into each folder only once."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if belongs(Path(parent, name)))
        if may_have_logs and Path(parent) == folder and not (folder / "logs/__init__.py").exists():
            folders[:] = [name for name in folders if name != "logs"]
        yield from (file for name in sorted(files) if belongs(file := Path(parent, name)))


def belongs(path: Path) -> bool:
    if path.name != IGNORE_FILE and (path.name.startswith(".") or not path.name.isprintable()):
        return False
    if path.is_dir():
        is_environment = (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
        return not (is_environment or path.name in NOT_PROJECT_FOLDERS)
    return path.is_file() and not any(SETTINGS_AND_SECRETS.fullmatch(each.name) for each in (path, path.resolve()))


def _add_named(project: Project, folder: Path, place: str, entries: set[Path]) -> None:
    """A folder may hold anything, as Downloads does, so only what the code imports or names comes along."""
    left = {each for each in entries if each.name not in (IGNORE_FILE, *NOT_AT_THE_TOP) and belongs(each)}
    read: set[str] = set()
    while left and (
        unread := [path for path in project.names if path.endswith((".py", ".sh", ".sql")) and path not in read]
    ):
        mentions = Mentions()
        for path in unread:
            mentions.add(
                mentions_in(path, project.texts[path].encode() if path in project.texts else project.binaries[path])
            )
        read.update(unread)
        for entry in sorted(each for each in left if _is_named(each, mentions)):
            left.remove(entry)
            if entry.is_dir():
                project.add_folder(place + entry.name, entry)
            else:
                project.add(place + entry.name, entry)


def _is_named(entry: Path, mentions: Mentions) -> bool:
    is_imported = any(module.partition(".")[0] == entry.name.removesuffix(".py") for module in mentions.modules)
    if entry.is_dir():
        return is_imported or entry.name in mentions.folders
    if entry.suffix == ".py":
        return is_imported or entry.name in mentions.words
    return entry.name in mentions.words or entry.suffix in mentions.endings


def _play_only(project: Project, target: str) -> None:
    """Hides the rest of `dags/` from the DAG processor. A file that is named is played even if it is ignored."""
    if target in project.names:
        for path in [path for path in project.texts if path.endswith(f"/{IGNORE_FILE}")]:
            del project.texts[path]
    project.hide([path for path in project.names if path != target and not path.startswith(f"{target}/")])


def _make_include_importable(project: Project) -> None:
    """Projects with `include/` come from Astronomer's images, which put the project's root on Python's path."""
    if any(path.startswith("include/") for path in project.names):
        for name in ("include", "dags", "plugins"):
            source = f'__path__ = ["{HOME}/{name}"]\n'
            if f"{name}/__init__.py" in project.names:
                source += f"from {name}.__init__ import *\n"
            project.texts.setdefault(f"config/{name}.py", source)


def _register_example_plugins(project: Project) -> None:
    """Airflow loads its examples' plugins under their installed names, which is how those DAGs import them."""
    for text in list(project.texts.values()):
        for name in re.findall(rf"^from {re.escape(EXAMPLE_PLUGINS)}\.(\w+) import", text, re.MULTILINE):
            project.texts[f"plugins/{name}.py"] = f"from {EXAMPLE_PLUGINS}.{name} import *\n"


def _shown(file: Path) -> str:
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)
