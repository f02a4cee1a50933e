"""Each exported autograder on one student's cleanup, from cold as on its platform, once it is installed."""

import zipfile

from benchmarks.measuring import Bench

CLASSROOM50 = dict.fromkeys(("CLASSROOM", "ASSIGNMENT", "USERNAME", "SUBMISSION_TAG", "COMMIT_URL", "RELEASE_URL"), "x")


def measure(bench: Bench) -> None:
    folder = bench.folder / "autograders"
    (folder / "submission").mkdir(parents=True)
    (folder / "submission" / bench.cleanup.file).write_text(bench.cleanup.solution() or "")
    (folder / "lab.toml").write_text("items = { db-cleanup = 10 }")
    for platform in ("github", "classroom50", "gradescope"):
        bench.daglings("export", platform, folder / platform, "--assignment", folder / "lab.toml")
    zipfile.ZipFile(folder / "gradescope/autograder.zip").extractall(folder / "gradescope")
    courses = {
        "github": "github/.daglings/course",
        "classroom50": "classroom50/course",
        "gradescope": "gradescope/course",
    }
    # On the system's Python, as Gradescope's set-up does: the user `nobody` must be able to read it.
    bench.folder.chmod(0o755)
    bench.run("sh", folder / "gradescope/grader/install.sh", folder / "environment", PATH="/usr/bin:/bin")
    for platform, course in courses.items():
        bench.daglings("stop")
        command = (
            folder / "environment/bin/daglings",
            "autograde",
            platform,
            folder / "submission",
            "--course",
            folder / course,
        )
        with bench.watching_memory(every=0.1) as megabytes:
            seconds = bench.run(*command, **CLASSROOM50)
        bench.report(f"The {platform} autograder", seconds, baseline=bench.baseline + bench.migration)
        bench.require(f"Its peak memory: {max(megabytes)} MB", max(megabytes) <= 768, "768 MB")
