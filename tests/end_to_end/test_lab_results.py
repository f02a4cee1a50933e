"""What a learner sees after running a cell, in Chromium at 1280 by 800."""

import os
import re

import pytest
from playwright.sync_api import expect

from daglings.workspace.creating import create
from tests.lab_driver import (
    answer_cell,
    browser_page,
    find_chromium,
    open_notebook,
    run,
    run_cell,
    running_lab,
    slow_down,
    type_in,
    type_in_cell,
)
from tests.processes import eventually

pytestmark = pytest.mark.skipif(not (find_chromium() or os.environ.get("CI")), reason="Needs Chromium on the PATH.")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    workspace, _ = create(tmp_path_factory.mktemp("lab"))
    with running_lab(workspace.root) as address:
        yield workspace, address


@pytest.fixture
def page():
    with browser_page(viewport={"width": 1280, "height": 800}) as page:
        yield page


@pytest.fixture
def opened(lab, page):
    """Each test has an exercise to itself."""

    def open_exercise(item_id, in_page=page):
        open_notebook(in_page, lab[1], f"exercises/{item_id}/{item_id}.ipynb", f"w{id(in_page)}")
        return lab[0].course.exercise(item_id), answer_cell(in_page, item_id)

    return open_exercise


def test_the_score_and_the_reason_are_in_view_after_every_run(opened, page):
    catchup, cell = opened("catchup")
    for number in range(9):
        text = catchup.solution(1 + number // 5) if number else catchup.starter()
        verdict = run_cell(page, "catchup", f"{text}# Run {number}\n", "Shift+Enter")
        expect(cell.locator(".dg-scene")).to_be_attached()
        page.wait_for_timeout(400 if number % 3 else 2000)
        for part in (verdict.locator(".dg-score"), verdict.locator(".dg-message"), cell.get_by_role("button").first):
            expect(part).to_be_in_viewport(ratio=0.99, timeout=500)

    timeline = cell.locator(".dg-timeline")
    for month in ("03", "04", "05", "06"):
        expect(timeline).to_contain_text(f"run for 2025-{month}-01")
    expect(timeline.locator(".dg-lane", has_text="send_bills")).to_contain_text("(stand-in)")
    assert timeline.locator(".dg-bar.dg-scripted").count() == 4


def test_the_picture_is_of_the_run_in_the_message_and_can_be_read_when_narrow(opened, page):
    deadlock, cell = opened("sensor-deadlock")
    sensor = 'task_id="wait_for_bookings",'
    verdict = run_cell(page, deadlock.id, deadlock.starter().replace(sensor, f'{sensor} mode="reschedule",'))
    expect(verdict).to_contain_text("load_bookings ended as failed, expected the sensor of hotel_report_lisbon")
    scene = cell.locator(".dg-scene")
    expect(scene.locator("figcaption", has_text="hotel_report_lisbon")).to_contain_text("run for 2026-12-30")
    expect(scene.locator(".dg-owner")).to_have_text(["hotel_report_lisbon", "hotel_report_porto"])
    expect(scene.locator(".dg-lane", has_text="wait_for_bookings")).to_have_count(2)
    logs = scene.locator(".dg-log summary").all_inner_texts()
    assert "hotel_report_lisbon.wait_for_bookings, run for 2026-12-30" in logs[0]
    assert len(set(logs)) == len(logs) == 4

    page.set_viewport_size({"width": 640, "height": 800})
    page.wait_for_timeout(500)
    labels = scene.locator(".dg-lane:not(:empty), .dg-axis span, svg text")
    assert min(labels.evaluate_all("all => all.map((each) => each.getBoundingClientRect().height)")) >= 10
    timeline = scene.locator(".dg-timeline")
    assert timeline.evaluate("each => each.scrollWidth <= each.clientWidth")


def test_an_old_cell_asks_before_it_replaces_what_an_editor_saved(opened, page, lab):
    party, cell = opened("party-dag")
    path, old = lab[0].file(party), party.solution(1)
    run_cell(page, party.id, old)
    path.write_text(party.solution())
    run_cell(page, party.id, f"{old}# Only in the cell\n", "Shift+Enter")
    keep = cell.get_by_role("button", name="Keep the file")
    expect(keep).to_be_in_viewport(ratio=0.99)
    expect(cell.get_by_role("alert").first).to_be_in_viewport(ratio=0.99)
    assert path.read_text() == party.solution()
    keep.click()
    expect(cell.locator(".dg-verdict")).to_contain_text("10 of 10 points")
    expect(cell.locator(".cm-content")).to_contain_text("order_pizza")
    assert any("Only in the cell" in copy.read_text() for copy in lab[0].root.glob("backups/surprise_party/*"))

    path.write_text(f"{party.solution()}# Only in the file\n")
    run_cell(page, party.id, old)
    cell.get_by_role("button", name="Replace the file").click()
    expect(cell.locator(".dg-verdict")).to_contain_text("Step 2")
    assert path.read_text() == old
    assert any("Only in the file" in copy.read_text() for copy in lab[0].root.glob("backups/surprise_party/*"))


def test_an_old_cell_asks_before_it_replaces_what_another_tab_saved(opened, page, lab):
    operators, cell = opened("operators")
    run_cell(page, operators.id, operators.solution(1))
    second = page.context.browser.new_page()
    opened(operators.id, second)
    expect(run_cell(second, operators.id, operators.solution())).to_contain_text("10 of 10 points")
    assert eventually(lambda: "lock_up" in lab[0].notebook(operators).read_text().rpartition("%%exercise")[2])
    prompt = page.locator(".dg-set-up .jp-InputPrompt")
    page.locator(".jp-Toolbar-kernelName").click()  # A new kernel gives the tab a new session.
    page.get_by_role("dialog").get_by_role("combobox").select_option(index=0)
    prompt.evaluate("prompt => prompt.textContent = ''")
    page.get_by_role("button", name="Select Kernel").click()
    expect(prompt).to_contain_text("1", use_inner_text=False)
    run_cell(page, operators.id, operators.solution(1))
    expect(cell.get_by_role("button", name="Keep the file")).to_be_in_viewport()
    assert lab[0].file(operators).read_text() == operators.solution()
    page.wait_for_timeout(1500)
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_hints_work_after_a_restart_and_an_exercise_can_start_again(opened, page, lab):
    retries, cell = opened("retries")
    run_cell(page, retries.id, retries.solution(1))
    hint = cell.get_by_role("button", name="Give me a hint")
    hint.evaluate("button => button.classList.add('before')")
    page.get_by_role("button", name=re.compile("^Restart the kernel$")).click()
    page.get_by_role("button", name="Confirm Kernel Restart").click()
    expect(cell.locator(".before")).to_have_count(0)
    hint.click()
    expect(cell.locator(".dg-hint")).to_contain_text(retries.steps[1].hints[0].replace("`", ""))

    type_in_cell(page, retries.id, f"{retries.solution(1)}# Never run\n")
    cell.get_by_role("button", name="Start again").click()
    cell.get_by_role("button", name="Yes, start again").click()
    expect(cell.locator(".dg-verdict")).to_contain_text("0 of 10 points")
    assert lab[0].file(retries).read_text() == retries.starter()
    copies = [copy.read_text() for copy in lab[0].root.glob("backups/tide_forecast/*")]
    assert {retries.solution(1), f"{retries.solution(1)}# Never run\n"} <= set(copies)
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_an_interrupted_check_ends_in_one_sentence(opened, page):
    xcom, cell = opened("xcom")
    type_in_cell(page, xcom.id, f"{xcom.starter()}\nwhile True:\n    pass\n")
    page.keyboard.press("Control+Enter")
    expect(cell.locator(".jp-InputPrompt")).to_contain_text("*")
    page.wait_for_timeout(1500)
    page.get_by_role("button", name="Interrupt the kernel").click()
    expect(cell.locator(".jp-OutputArea-output")).to_have_text(
        "Interrupted. Nothing is lost: run the cell to try again."
    )
    expect(run_cell(page, xcom.id, xcom.solution())).to_contain_text("10 of 10 points")


def test_an_example_runs_as_it_stands_and_its_result_is_in_view(opened, page):
    opened("hooks-and-connections")
    cell = page.locator(".jp-CodeCell").nth(1)
    cell.scroll_into_view_if_needed()
    cell.locator(".cm-content").click()
    run(page, cell, "Shift+Enter")
    expect(cell.locator("pre.dg-printed")).to_have_text(re.compile(r"^Jane Eyre"))
    expect(cell.locator("pre.dg-printed")).to_be_in_viewport()
    expect(cell.locator("svg[role=img]")).to_contain_text("list_neighbours")


def test_a_slow_connection_brings_no_false_dialog(opened, page, lab):
    slow_down(page, 0.6)
    queues, cell = opened("queues")
    for number in range(4):
        type_in(page, cell, f"%%exercise queues\n{queues.starter()}# Run {number}\n")
        run(page, cell)
        page.keyboard.press("Control+s")
    assert eventually(lambda: "# Run 3" in lab[0].notebook(queues).read_text())
    page.wait_for_timeout(3000)
    expect(page.get_by_role("dialog")).to_have_count(0)
