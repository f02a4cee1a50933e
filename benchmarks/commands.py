"""The command line and plain pytest, on the cleanup exercise."""

import sys

from benchmarks.measuring import Bench, typical

PADDING = "".join(f"\n\ndef helper_{number}(value):\n    return value + {number}\n" for number in range(1000))


def measure(bench: Bench) -> None:
    def first_check() -> float:
        bench.daglings("stop")
        return bench.check(bench.cleanup)

    cold_baseline = bench.baseline + bench.migration
    bench.report("First check, against the baseline plus `db migrate`", typical(first_check, 3), 2, cold_baseline)
    bench.report("Warm `check db-cleanup`", typical(lambda: bench.check(bench.cleanup), 15), 15)
    large = f"{bench.cleanup.solution()}{PADDING}"
    bench.report("The same, on a file of 4,000 lines", typical(lambda: bench.check(bench.cleanup, large), 5))

    workspace = bench.folder / "commands"
    bench.report("`init`", bench.daglings("init", workspace))
    for command in ("list", "hint", "--help"):
        bench.report(f"`{command}`", typical(lambda name=command: bench.daglings(name, cwd=workspace), 7), 20)
    quiz = typical(lambda: bench.daglings("check", "db-upgrade", cwd=workspace, codes=(1,)), 7)
    bench.report("`check` of a quiz", quiz)

    def plain_pytest() -> float:
        (workspace / "exercises/db-cleanup/db_cleanup.py").write_text(bench.unseen(bench.cleanup.solution() or ""))
        return bench.run(sys.executable, "-m", "pytest", "exercises/db-cleanup", cwd=workspace)

    bench.report("Plain `pytest`, warm", typical(plain_pytest, 7))
    bench.daglings("stop")
    bench.report("Plain `pytest`, cold", plain_pytest())
