"""Each exported autograder, from cold as on its platform, once it is installed."""

import zipfile
from pathlib import Path

from benchmarks.exercises import report_course, solved_workspace
from benchmarks.measuring import Bench

CLASSROOM50 = dict.fromkeys(("CLASSROOM", "ASSIGNMENT", "USERNAME", "SUBMISSION_TAG", "COMMIT_URL", "RELEASE_URL"), "x")
COURSE_FOLDERS = {"github": ".daglings/course", "classroom50": "course", "gradescope": "course"}


def measure(bench: Bench) -> None:
    folder, submission = bench.folder / "autograders", solved_workspace(bench)
    folder.mkdir()
    (folder / "lab.toml").write_text("items = { db-cleanup = 10 }")
    # On the system's Python, as Gradescope's set-up does: the user `nobody` must be able to read it.
    bench.folder.chmod(0o755)
    bench.daglings("export", "classroom50", folder / "grader")
    bench.run("sh", folder / "grader/grader/install.sh", folder / "environment", PATH="/usr/bin:/bin")
    bench.daglings("stop")
    for platform in COURSE_FOLDERS:
        command = (folder / "environment/bin/daglings", "autograde", platform, submission, "--course")
        one = _export(bench, platform, folder / f"{platform}-one", "--assignment", folder / "lab.toml")
        with bench.watching_memory(every=0.2) as megabytes:
            seconds = bench.run(*command, one, **CLASSROOM50)
        bench.report(f"The {platform} autograder on `db-cleanup`", seconds, baseline=bench.baseline + bench.migration)
        bench.require(f"Its peak memory: {max(megabytes)} MB", max(megabytes) <= 768, "768 MB")
        whole = _export(bench, platform, folder / f"{platform}-whole")
        report_course(bench, f"the {platform} autograder, cold", bench.run(*command, whole, **CLASSROOM50))


def _export(bench: Bench, platform: str, folder: Path, *options: object) -> Path:
    bench.daglings("export", platform, folder, *options)
    for archive in folder.glob("autograder.zip"):
        with zipfile.ZipFile(archive) as bundle:
            bundle.extractall(folder)
    return folder / COURSE_FOLDERS[platform]
