"""Classroom 50 runs this in a student's checkout, on its own Python."""

import subprocess
import sys
import tempfile
from pathlib import Path

bundle = Path(__file__).resolve().parent

with tempfile.TemporaryDirectory() as environment:
    subprocess.run(["sh", bundle / "grader" / "install.sh", environment], check=True)
    daglings = Path(environment, "bin", "daglings")
    sys.exit(subprocess.call([daglings, "autograde", "classroom50", Path.cwd(), "--course", bundle / "course"]))
