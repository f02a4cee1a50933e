"""A quiz in the terminal."""

from daglings.cli.display import STYLES, say, say_markdown
from daglings.course.answers import letters_in
from daglings.course.model import Question, Quiz
from daglings.grading.result import MARKS
from daglings.workspace import learning
from daglings.workspace.answering import save_answer
from daglings.workspace.folder import Workspace

WORDS = {"passed": "Right.", "failed": "Not right."}


def ask_quiz(workspace: Workspace, quiz: Quiz, again: bool) -> None:
    result = learning.check(workspace, [quiz]).exercises[0]
    say_markdown(f"# {quiz.title}\n\n{quiz.intro}")
    for index, question in enumerate(quiz.questions):
        if result.steps[index].status in ("passed", "blocked") and not again:
            continue
        say(f"\nQuestion {index + 1} of {len(quiz.questions)} ({question.difficulty})", "bold")
        options = (f"**{letter})** {option.text}" for letter, option in question.lettered.items())
        say_markdown("\n\n".join([question.text, *options]))
        if (letters := _read_letters(question)) is None:
            break
        if letters:
            save_answer(workspace, quiz, question, letters)
            result = learning.check(workspace, [quiz]).exercises[0]
            step = result.steps[index]
            if step.status in WORDS:
                say(f"{MARKS[step.status]} {WORDS[step.status]}", STYLES[step.status])
            say_markdown(step.message)
    points, answered = f"{result.score}/{result.max_score} points", f"{result.answered} of {len(quiz.steps)} answered"
    total = answered if quiz.is_sealed else points
    say(f"\n{total}. Your answers are in {workspace.shown(workspace.file(quiz))}.", "bold")


def _read_letters(question: Question) -> list[str] | None:
    """Nothing to skip the question; None to leave."""
    wanted = "All letters that apply" if question.multiple else "One letter"
    while True:
        try:
            typed = input(f"\n{wanted} (? for a hint, Enter to skip, q to leave): ").strip()
        except EOFError:
            return None
        letters = letters_in(typed)
        if typed == "?":
            say_markdown(question.hint or "This question has no hint.")
        elif not letters or question.accepts(letters):
            return letters
        elif letters == ["q"]:
            return None
        else:
            say(
                f"Choose {'from' if question.multiple else 'one of'} {', '.join(question.lettered)}.",
                "yellow",
            )
