"""`daglings grade` from cold, on different files: half right, and half with the course's sample mistakes."""

import itertools
from statistics import quantiles

import psutil

from benchmarks.measuring import Bench
from daglings.course.samples import read_samples

SMALL, LARGE = 200, 2000


def measure(bench: Bench) -> None:
    seconds, megabytes = _grade(bench, SMALL)
    bench.report(f"Per submission, in a class of {SMALL}", seconds / SMALL, 20)
    bench.figures |= {"class seconds": seconds, "class megabytes": megabytes}


def measure_large(bench: Bench) -> None:
    if "class seconds" not in bench.figures:
        measure(bench)
    before = _warm_state(bench)
    seconds, megabytes = _grade(bench, LARGE)
    after = _warm_state(bench)
    growth, small_megabytes = seconds / bench.figures["class seconds"], bench.figures["class megabytes"]
    bench.report(f"Per submission, in a class of {LARGE:,}", seconds / LARGE)
    bench.require(f"That class takes {growth:.1f} times as long", growth <= 11, "11 times")
    memory = f"Its memory is {megabytes:.0f} MB, against {small_megabytes:.0f} MB"
    bench.require(memory, megabytes <= small_megabytes * 1.15, "about the same")
    flat = after[0] <= before[0] + 2 and after[1:] == before[1:]
    bench.require(
        f"Warm MB, open files and files on disk: {before} after {SMALL}, {after} after {LARGE:,}", flat, "flat"
    )


def _grade(bench: Bench, size: int) -> tuple[float, float]:
    samples, folder = read_samples(bench.cleanup), bench.folder / f"class-{size}"
    pairs = zip(itertools.cycle(samples.right), itertools.cycle(samples.wrong))
    for number, sample in enumerate(itertools.islice(itertools.chain.from_iterable(pairs), size)):
        (folder / f"s{number}").mkdir(parents=True)
        (folder / f"s{number}" / bench.cleanup.file).write_text(bench.unseen(sample.text(bench.cleanup)))
    bench.daglings("stop")
    with bench.watching_memory(every=3) as megabytes:
        seconds = bench.daglings("grade", folder, "--out", bench.folder / f"out-{size}", "--only", "db-cleanup")
    return seconds, quantiles(megabytes, n=10)[-1]  # The highest sample would grow with the number of samples.


def _warm_state(bench: Bench) -> tuple[int, int, int]:
    bench.daglings("list")  # Time for the last scenario to be cleared away.
    servers = [psutil.Process(int(path.read_text())) for path in bench.folder.glob("daglings-*/*/*.pid")]
    megabytes = sum(server.memory_info().rss for server in servers) >> 20
    return megabytes, sum(server.num_fds() for server in servers), len(list(bench.folder.glob("daglings-*/**/*")))
