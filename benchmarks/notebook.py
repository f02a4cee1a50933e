"""From the key press to the result on screen, in Chromium."""

from benchmarks.measuring import Bench, typical
from tests.lab_driver import browser_page, running_lab, type_in_cell

STOPWATCH = """() => {
    document.querySelectorAll(".dg-verdict, .dg-scene").forEach((old) => old.className = "");
    window.elapsed = new Promise((resolve) => {
        addEventListener("keydown", function pressed(event) {
            if (event.key !== "Enter") return;
            removeEventListener("keydown", pressed, true);
            const look = () => document.querySelector(".dg-scene svg")
                ? resolve(performance.now() - event.timeStamp) : requestAnimationFrame(look);
            look();
        }, true);
    });
}"""


def measure(bench: Bench) -> None:
    with running_lab(bench.folder / "notebook") as address, browser_page() as page:
        page.goto(address)
        page.locator(".dg-go").click()

        def run_cell() -> float:
            type_in_cell(page, "db-cleanup", bench.unseen(bench.cleanup.solution() or ""))
            page.wait_for_timeout(1000)
            page.evaluate(STOPWATCH)
            page.keyboard.press("Control+Enter")
            return float(page.evaluate("window.elapsed")) / 1000

        run_cell()
        in_notebook = typical(run_cell, 9)
    extra = in_notebook - typical(lambda: bench.check(bench.cleanup), 9)
    bench.report("Notebook cell, from key press to result", in_notebook)
    bench.require(f"That is {extra:+.2f} s on the warm check", extra <= 0.2, "+0.2 s")
