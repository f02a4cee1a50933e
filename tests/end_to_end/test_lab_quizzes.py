"""Quizzes and an assignment's home page, in Chromium."""

import os
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from daglings.course.answers import read_choices
from daglings.course.assignment import Assignment
from daglings.workspace.answering import save_answer
from daglings.workspace.creating import create_for
from tests.conftest import daglings
from tests.lab_driver import browser_page, find_chromium, notebook, open_notebook, running_lab, slow_down
from tests.processes import eventually, processes_in

pytestmark = pytest.mark.skipif(not (find_chromium() or os.environ.get("CI")), reason="Needs Chromium on the PATH.")
QUIZ = "quizzes/db-upgrade.ipynb"


@pytest.fixture
def quiz(course):
    return course.quiz("db-upgrade")


@pytest.fixture
def assigned(tmp_path, course):
    due = datetime.now(UTC).replace(hour=17, minute=0) + timedelta(days=10)
    assignment = Assignment(title="Lab <1>", total=20, deadline=due, items={"db-cleanup": 3, "db-upgrade": 1})
    return create_for(tmp_path / "work", course, assignment)[0]


def saved(workspace, quiz):
    return list(read_choices(workspace.file(quiz).read_text(), quiz).values())


def test_a_choice_stays_and_the_verdict_belongs_to_it(workspace, quiz):
    question = quiz.questions[0]
    right, wrong = question.key[0], next(letter for letter in question.lettered if letter not in question.key)
    with running_lab(workspace.root) as address, browser_page() as page:
        form = open_notebook(page, address, QUIZ).locator(".dg-question").first
        form.locator(f"[value={right}]").check()
        form.get_by_role("button", name="Hint").click()
        expect(form.locator(".dg-hint")).to_be_visible()
        expect(form.locator(f"[value={right}]")).to_be_checked()
        form.get_by_role("button", name="Check").click()
        expect(form.get_by_text("✓ Right.")).to_be_visible()
        form.locator(f"[value={wrong}]").check()
        expect(form.get_by_text("✓ Right.")).to_be_hidden()
        form.locator(f"[value={right}]").check()
        expect(form.get_by_text("✓ Right.")).to_be_visible()
        form.locator(f"[value={wrong}]").check()
        page.reload()
        expect(form.locator(f"[value={wrong}]")).to_be_checked()
        expect(form.get_by_text("✓ Right.")).to_be_hidden()
        assert saved(workspace, quiz)[0] == [right]
        other = next(letter for letter in question.lettered if letter not in (right, wrong))
        save_answer(workspace, quiz, question, [other])  # As in the terminal, after this tab's last choice.
        page.reload()
        expect(form.locator(f"[value={other}]")).to_be_checked()


def test_an_assignment_says_its_terms_and_hands_in_what_is_on_screen(assigned, quiz):
    with running_lab(assigned.root) as address, browser_page() as page:
        home = open_notebook(page, address, "Home.ipynb")
        expect(home.get_by_role("heading", level=1)).to_contain_text("Lab <1>")
        for text in ("at 17:00 UTC, in ", "worth 15 points", "worth 5 points", "daglings hand-in", "0 of 10 answered"):
            expect(home).to_contain_text(text)
            assert text in daglings("list", cwd=assigned.root).stdout
        home.get_by_role("link", name="Quiz").click()
        forms = notebook(page, quiz.id).locator(".dg-question")
        expect(forms).to_have_count(10)
        for form in forms.all():
            form.locator("[value=a]").check()
        forms.first.locator("[value=c]").check()
        expect(forms.first.get_by_text("Your answer is recorded")).to_be_visible()
        expect(notebook(page, quiz.id).locator(".dg-score")).to_contain_text("10 of 10 answered")

        page.get_by_role("tab", name="Home.ipynb").click()
        expect(home.locator(".dg-step", has_text="Quiz").locator("> :last-child")).to_have_text("answered")
        home.get_by_role("button", name="Make the zip").click()
        expect(home).to_contain_text("hand-in.zip holds 2 files")
    handed_in = zipfile.ZipFile(assigned.root / "hand-in.zip").read("answers.toml").decode()
    assert list(read_choices(handed_in, quiz).values()) == [["c"], *[["a"]] * 9]
    checked = daglings("check", quiz.id, cwd=assigned.root).stdout
    assert "10 of 10 answered" in checked
    assert not any(text in checked for text in ("blocked", "0/1"))


def test_a_choice_outlives_a_reload_on_a_slow_connection_with_a_stalled_kernel(assigned, quiz):
    with running_lab(assigned.root) as address, browser_page() as page:
        slow_down(page, 0.6)
        forms = open_notebook(page, address, QUIZ).locator(".dg-question")
        forms.first.locator("[value=b]").check()
        page.reload()  # Before the choice has left the browser.
        expect(forms.first.get_by_text("Your answer is recorded")).to_be_visible()
        assert saved(assigned, quiz)[0] == ["b"]

        (kernel,) = (each for each in processes_in(assigned.root) if "ipykernel_launcher" in each.cmdline())
        kernel.suspend()
        try:
            forms.first.locator("[value=d]").check()
            expect(forms.first.get_by_text("Saving…")).to_be_visible()
            expect(forms.first.get_by_text("Your answer is recorded")).to_be_hidden()
            expect(page.get_by_text("The kernel has not answered yet")).to_be_visible()
            forms.first.locator("[value=a]").check()
            page.reload()
        finally:
            kernel.resume()
        expect(forms.first.locator("[value=a]")).to_be_checked()
        assert eventually(lambda: saved(assigned, quiz)[0] == ["a"])
        expect(forms.first.get_by_text("Your answer is recorded")).to_be_visible()
        expect(page.get_by_role("dialog")).to_have_count(0)
