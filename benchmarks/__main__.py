import argparse
import tempfile
from pathlib import Path

from benchmarks import autograders, classes, commands, exercises, notebook, peers, simulation
from benchmarks.measuring import Bench

PARTS = {
    "commands": commands.measure,
    "notebook": notebook.measure,
    "exercises": exercises.measure_warm,
    "plays": exercises.measure_plays,
    "cold": exercises.measure_cold,
    "course": exercises.measure_whole_course,
    "class": classes.measure,
    "large-class": classes.measure_large,
    "simulation": simulation.measure,
    "autograders": autograders.measure,
    "peers": peers.measure,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"By default, all: {', '.join(PARTS)}")
chosen = parser.parse_args().parts or PARTS
if unknown := set(chosen) - PARTS.keys():
    parser.error(f"no such part: {', '.join(unknown)}")

with tempfile.TemporaryDirectory(prefix="dg-") as folder, Bench(Path(folder)) as bench:
    bench.baseline, bench.migration = peers.measure_baseline(bench)
    for part in chosen:
        PARTS[part](bench)
raise SystemExit(1 if bench.missed else 0)
