"""`watch`, worked by its keys in a real terminal."""

import os
import re
import termios
from contextlib import contextmanager

import pexpect
import pytest

from daglings.workspace.progress import read_progress
from tests.conftest import DAGLINGS

KEYS_SHOWN = r"done\. Now: [\w-]+.*?quit"


@contextmanager
def watching(workspace, *arguments):
    variables = os.environ | {"TERM": "xterm", "NO_COLOR": "1", "COLUMNS": "400"}
    options = {"cwd": workspace.root, "env": variables, "encoding": "utf-8", "timeout": 90}
    with pexpect.spawn(DAGLINGS[0], [*DAGLINGS[1:], "watch", *arguments], **options) as terminal:
        yield terminal


def screen(terminal, keys="", until=KEYS_SHOWN):
    """All that is printed up to the next line of keys."""
    terminal.send(keys)
    terminal.expect(until)
    return re.sub(r"\x1b\[[\d;?]*\w", "", f"{terminal.before}{terminal.after}").replace("\xa0", " ")


def test_an_exercise_from_its_lesson_to_the_next(workspace, cleanup):
    path = workspace.file(cleanup)
    with watching(workspace) as terminal:
        first = screen(terminal)
        assert all(text in first for text in ("0/10", "0 of 3 done", "`l` lesson", "`h` hint", "`x` reset"))
        lesson = screen(terminal, "l")
        assert "Step 1: Create the DAG" in lesson
        assert "Step 4" not in lesson
        assert "Step 4" in screen(terminal, "l")
        assert cleanup.steps[0].hints[0] in screen(terminal, "h")

        path.write_text(cleanup.solution(2))
        assert "3/10" in screen(terminal)
        assert cleanup.steps[2].hints[0] in screen(terminal, "H")
        screen(terminal, "x", "any other key for no")
        assert "Nothing was changed" in screen(terminal, "n")
        screen(terminal, "x", "any other key for no")
        assert "A copy of your work is in backups/" in screen(terminal, "y")
        assert path.read_text() == cleanup.starter()

        path.write_text(cleanup.solution())
        passed = screen(terminal)
        assert all(text in passed for text in ("10/10", "1 of 3 done", "Now: db-cleanup", "`n` next"))
        with pytest.raises(pexpect.TIMEOUT):
            terminal.expect("db-upgrade", timeout=1)
        assert "rowcount" in screen(terminal, "s")
        screen(terminal, "r", "run> ")
        assert "Deleted 180 old task instances" in screen(terminal, "--at 2026-02-01T00:05 --for 1h\n")
        screen(terminal, "r", "run> ")
        assert "Did you mean `--fail`?" in screen(terminal, "--fial x\n")
        screen(terminal, "r", "run> ")
        assert "weekly_report" in screen(terminal, "1\n")
        assert read_progress(workspace).of(cleanup).score == 10

        assert "Now: db-upgrade" in screen(terminal, "n")
        screen(terminal, "a", "q to leave")
        screen(terminal, f"{workspace.course.quiz('db-upgrade').questions[0].key[0]}\n", "q to leave")
        assert "1/10 points" in screen(terminal, "q\n")
        assert re.search(r"✓ db-cleanup +10/10", screen(terminal, "o", "go to> "))
        assert "Now: db-cleanup" in screen(terminal, "db-cleanup\n")
        terminal.send("q")
        terminal.expect(pexpect.EOF)
        assert termios.tcgetattr(terminal.child_fd)[3] & termios.ECHO
        assert terminal.wait() == 0


@pytest.mark.parametrize("keys", ["\x03", "\x04", "\x1b[Aq"])
def test_it_leaves_the_terminal_as_it_was(workspace, keys):
    with watching(workspace, "db-upgrade") as terminal:
        screen(terminal)
        terminal.send(keys[:3])
        if keys[3:]:  # The arrow's A must not count as the key that answers.
            with pytest.raises(pexpect.TIMEOUT):
                terminal.expect("Question", timeout=1)
            terminal.send(keys[3:])
        terminal.expect(pexpect.EOF)
        assert "Traceback" not in terminal.before
        assert termios.tcgetattr(terminal.child_fd)[3] & termios.ECHO
