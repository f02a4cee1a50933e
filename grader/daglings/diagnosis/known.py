"""An error that is known by its words, and the conditions under which its advice is given."""

import re
from dataclasses import dataclass

BY_AIRFLOW = r"^$"


@dataclass(frozen=True)
class Known:
    kind: str
    pattern: str
    """Over "ErrorType: its text". In the advice, \\1 is its group."""
    advice: str
    in_exercise: str | None = None
    """Other advice, for where a lesson sets the world. If it is empty, the entry does not apply there."""
    code: str = ""
    """A pattern that the learner's code must hold."""
    no_code: str = ""
    """One that it must not."""
    line: str = ""
    """One for the learner's line that raised the error. `BY_AIRFLOW` matches if there is none."""

    def applies(self, code: str, line: str) -> bool:
        is_ruled_out = self.no_code and re.search(self.no_code, code)
        return bool(re.search(self.code, code) and re.search(self.line, line) and not is_ruled_out)


def recognise(among: list[Known], error_text: str, code: str, line: str = "", *, in_exercise: bool) -> tuple[str, str]:
    """The kind and the advice of the first that fits. `code` is all the learner's, and `line` where it was raised."""
    for known in among:
        advice = known.in_exercise if in_exercise and known.in_exercise is not None else known.advice
        if advice and (found := re.search(known.pattern, error_text, re.MULTILINE)) and known.applies(code, line):
            return known.kind, found.expand(advice)
    return "exception", ""
