"""The notebook front end, an IPython extension. The kernel runs neither Airflow nor the learner's file."""

from typing import Any


def load_ipython_extension(shell: Any) -> None:
    from daglings.grading.client import start_warming
    from daglings.notebook import magics

    start_warming()
    magics.open_tab()
    for magic in (magics.exercise, magics.play):
        shell.register_magic_function(magic, "line_cell")
    for magic in (magics.check, magics.hint, magics.solution, magics.quiz, magics.home):
        shell.register_magic_function(magic, "line")
    if magics.take_as_typed not in shell.input_transformers_cleanup:
        shell.input_transformers_cleanup.insert(0, magics.take_as_typed)
        shell.input_transformers_post.append(magics.refuse_airflow)
