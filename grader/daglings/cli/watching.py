"""`watch`."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from daglings.cli.display import say, say_markdown, show_item, terminal, warming
from daglings.cli.keys import END_OF_INPUT, Keyboard
from daglings.cli.learning import show_files, show_hint, show_overview
from daglings.cli.options import CourseOption, IdArgument, open_workspace
from daglings.course.model import Exercise, Item, Quiz
from daglings.course.trees import may_be_work
from daglings.errors import DaglingsError
from daglings.workspace import learning
from daglings.workspace.folder import Workspace
from daglings.workspace.overview import Overview
from daglings.workspace.progress import read_progress

BAR_WIDTH = 20
PLAY_OPTIONS = "Options, such as `--at 2025-12-31 --for 3d`, `--fail TASK` or `--var KEY=VALUE`. Enter alone for none."


def watch(item_id: IdArgument = None, course: CourseOption = None) -> None:
    """Check an exercise each time you save it. Keys give the lesson, hints, a run and the next exercise."""
    workspace, keyboard = open_workspace(course), Keyboard()
    item = learning.chosen_item(workspace, item_id, None if keyboard.is_there else "exercise")
    with keyboard.by_key(), suppress(KeyboardInterrupt):
        Watch(workspace, keyboard, item).follow()


class Watch:
    """With no keyboard, as in a pipe, it moves on by itself."""

    def __init__(self, workspace: Workspace, keyboard: Keyboard, item: Item) -> None:
        self._workspace, self._keyboard, self._item = workspace, keyboard, item
        self._items = [each for each in workspace.course.items if keyboard.is_there or isinstance(each, Exercise)]
        self._checked = ""
        self._step_read: int | None = None
        self._is_over = False

    def follow(self) -> None:
        saves = self._saves()
        next(saves)  # Listening starts before the first check, so that no save is missed.
        self._do(self._check)
        while not self._is_over:
            key = self._keyboard.pressed()
            if key == END_OF_INPUT:
                return
            if key in (keys := self._keys()):
                self._do(keys[key][1])
            elif not key and (saved := next(saves)) and self._workspace.work(saved).digest != self._checked:
                self._item = saved
                self._do(self._check)

    def _saves(self) -> Iterator[Exercise | None]:
        """The exercise of each file that is saved, and None while none is."""
        import watchfiles

        exercises = (item for item in self._items if isinstance(item, Exercise))
        by_folder = {self._workspace.folder(exercise).resolve(): exercise for exercise in exercises}

        def owner(path: str) -> Exercise | None:
            folder = next(filter(by_folder.__contains__, Path(path).parents), None)
            return by_folder[folder] if folder and may_be_work(str(Path(path).relative_to(folder))) else None

        (root := self._workspace.root.resolve() / "exercises").mkdir(exist_ok=True)
        for changes in watchfiles.watch(
            root, watch_filter=lambda _, path: bool(owner(path)), step=20, rust_timeout=40, yield_on_timeout=True
        ):
            yield owner(min(path for _, path in changes)) if changes else None

    def _keys(self) -> dict[str, tuple[str, Callable[[], None]]]:
        keys: dict[str, tuple[str, Callable[[], None]]] = {"n": ("next", self._next)} if self._is_done() else {}
        if isinstance(self._item, Quiz):
            keys |= {"a": ("answer", self._answer)}
        else:
            keys |= {"l": ("lesson", self._lesson), "h": ("hint", self._hint), "r": ("run", self._run)}
            keys |= {"c": ("check", self._check)}
            keys |= {"s": ("solution", self._solution)} if self._is_done() and self._item.solution() else {}
        keys |= {"o": ("list", self._list), "x": ("reset", self._reset)}
        return keys | {"n": keys.get("n", ("skip", self._next)), "q": ("quit", self._quit)}

    def _do(self, action: Callable[[], None]) -> None:
        if self._keyboard.is_there:
            say("")
        try:
            action()
        except (DaglingsError, OSError) as error:
            say(str(error), "yellow")
        if self._keyboard.is_there and not self._is_over:
            overview = Overview(self._workspace.course, self._workspace)
            done, total = overview.done, len(overview.entries)
            bar = ("█" * -(-BAR_WIDTH * done // total)).ljust(BAR_WIDTH, "░")
            say(f"\n{bar} {done} of {total} done. Now: {self._item.id}", "green")
            say("  ".join(f"`{key}`\N{NO-BREAK SPACE}{name}" for key, (name, _) in self._keys().items()))

    def _is_done(self) -> bool:
        return read_progress(self._workspace).of(self._item).is_done(self._item)

    def _check(self) -> None:
        workspace, item = self._workspace, self._item
        self._checked, self._step_read = workspace.work(item).digest, None
        result = learning.check(workspace, [item], while_warming=warming).exercises[0]
        if self._keyboard.is_there and (console := terminal()):
            console.clear()
        show_item(result, brief=isinstance(item, Quiz))
        if result.fault or not self._is_done():
            place = workspace.folder(item) if isinstance(item, Exercise) and item.is_tree else workspace.file(item)
            say("Press `a` to answer." if isinstance(item, Quiz) else f"Edit {workspace.shown(place)} and save.")
        elif self._keyboard.is_there:
            say("Done! Stay as long as you like, and press `n` to move on.", "bold green")
        else:
            say(f"Done! Compare with the model: `daglings solution {item.id}`\n", "bold green")
            self._next()

    def _next(self) -> None:
        at, progress = self._items.index(self._item), read_progress(self._workspace)
        ahead = self._items[at + 1 :] + self._items[: at + 1]
        if following := next((item for item in ahead if not progress.of(item).is_done(item)), None):
            self._item = following
            self._check()
            return
        self._is_over = True
        if not self._keyboard.is_there:
            say("Every exercise is done. `daglings list` shows any quizzes that are left.", "bold green")
        else:
            terms = Overview(self._workspace.course, self._workspace).terms()
            say(f"Everything is done. {terms.get('To hand in', '')}", "bold green")

    def _lesson(self) -> None:
        """First the step at hand, so that it is what stays on the screen. The next time, all of it."""
        parts = self._exercise().lesson()
        step = learning.open_step(self._workspace, self._item, warming)
        if step is None or step == self._step_read:
            say_markdown("\n\n".join(parts))
            self._step_read = None
        else:
            say_markdown("\n\n".join(parts[:2] if step == 1 else [parts[step]]))
            say("\nFor the whole lesson, press `l` again.", "dim")
            self._step_read = step

    def _hint(self) -> None:
        show_hint(self._workspace, self._item, None, again="press `h` again")

    def _solution(self) -> None:
        show_files(learning.model_solution(self._exercise()))

    def _run(self) -> None:
        from daglings.cli.running import report_of, show_report
        from daglings.player.experiments import Experiment
        from daglings.player.flags import read_line

        exercise = self._exercise()
        numbers, work = range(1, len(examples := exercise.examples()) + 1), self._workspace.work(exercise)
        say(f"This plays your answer, and grades nothing. {PLAY_OPTIONS}")
        if examples:
            say(f"To play an example of the lesson instead, start with its number, up to {len(examples)}.", "dim")
        names, options = read_line(self._ask("run"))
        if not names:
            show_report(report_of(Experiment.of_answer(exercise, work, options)))
        elif names in ([str(number)] for number in numbers):
            show_report(report_of(Experiment.of_example(exercise, examples[int(names[0]) - 1], work, options)))
        else:
            raise DaglingsError(f"`{names[-1]}` is neither an option nor the number of an example.")

    def _answer(self) -> None:
        from daglings.cli.asking import ask_quiz

        with self._keyboard.by_line():
            ask_quiz(self._workspace, self._workspace.course.quiz(self._item.id), again=self._is_done())

    def _list(self) -> None:
        show_overview(self._workspace.course, Overview(self._workspace.course, self._workspace))
        say("\nType an id to go there, or Enter alone to stay.")
        if item_id := self._ask("go to"):
            self._item = self._workspace.course.item(item_id)
            self._check()

    def _reset(self) -> None:
        say(f"Start {self._item.id} again? A copy of your work is kept. `y` for yes, any other key for no.", "yellow")
        if self._keyboard.pressed(wait=True) != "y":
            say("Nothing was changed.")
            return
        copies = learning.reset(self._workspace, self._item)
        self._check()
        for copy in copies:
            say(f"A copy of your work is in {self._workspace.shown(copy)}")

    def _quit(self) -> None:
        self._is_over = True

    def _exercise(self) -> Exercise:
        return self._workspace.course.exercise(self._item.id)

    def _ask(self, prompt: str) -> str:
        with self._keyboard.by_line(), suppress(EOFError):
            return input(f"{prompt}> ").strip()
        return ""
