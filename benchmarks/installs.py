"""Tries every way of installing, as a user who is not root: python -m benchmarks.installs PYTHON..."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from urllib.parse import quote

from tests.lab_driver import address_of

ROOT = Path(__file__).parent.parent
USER = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}


def try_install(home: Path, python: str, installer: str, requirement: str) -> None:
    environment, workspace = home / "mon envirónment", home / "mes leçons"
    variables = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    options = {"cwd": home, "env": variables | {"HOME": str(home)}, "text": True, **USER}

    def run(*command: object) -> str:
        return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True, **options).stdout

    shutil.rmtree(workspace, ignore_errors=True)
    run(python, "-m", "venv", "--clear", environment)
    pip, daglings = [environment / "bin/python", "-m", "pip"], environment / "bin/daglings"
    if installer == "uv":
        run(*pip, "install", "-q", "uv")
        pip[2:] = ["uv", "pip"]
    run(*pip, "install", "-qq", requirement)
    command = [daglings, "lab", workspace, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options) as lab:
        try:
            address = address_of(lab)
            home_page = json.load(urllib.request.urlopen(address.replace("/lab/tree/", "/api/contents/")))
            assert home_page["type"] == "notebook"
            options["cwd"] = workspace
            solution = run(daglings, "solution", "db-cleanup", "--yes")
            (workspace / "exercises/db-cleanup/db_cleanup.py").write_text(solution)
            run(daglings, "check", "db-cleanup")
            run(
                environment / "bin/python",
                "-m",
                "nbconvert",
                "--execute",
                "--to=html",
                "exercises/db-cleanup/db-cleanup.ipynb",
            )
        finally:
            lab.terminate()
            run(daglings, "stop")


with tempfile.TemporaryDirectory(prefix="dossier privé ") as name:
    home = Path(name)
    subprocess.run(["git", "clone", "-q", "--no-hardlinks", ROOT, home / "clone"], check=True)
    subprocess.run([sys.executable, "-m", "venv", home / "build"], check=True)
    subprocess.run([home / "build/bin/pip", "wheel", "-q", "--no-deps", "-w", home, home / "clone"], check=True)
    if USER:
        subprocess.run(["chown", "-R", "nobody:nogroup", home], check=True)
    sources = {
        "wheel": f"{next(home.glob('*.whl'))}[lab]",
        "git URL": f"daglings[lab] @ git+file://localhost{quote(str(home / 'clone'))}",
    }
    for python, installer, source in itertools.product(sys.argv[1:], ("uv", "pip"), sources):
        started = time.monotonic()
        try_install(home, python, installer, sources[source])
        print(f"{python}, {installer}, {source}: passed in {time.monotonic() - started:.0f} s", flush=True)
