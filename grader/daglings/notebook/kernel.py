"""What daglings needs of the kernel: who is asking, how to show things, and how to refuse in one sentence."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import clear_output, display

from daglings.grading.client import WARMING
from daglings.workspace.versions import Tab

_tab_names: dict[str, str] = {}


class Stop(Exception):
    """Ends a cell with its text, and no traceback."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


def tab() -> Tab:
    """Each browser tab has a session, but gets another with a new kernel. So our lab names the tab too."""
    shell: Any = get_ipython()
    request = (shell.get_parent() if hasattr(shell, "get_parent") else None) or {}
    session = request.get("header", {}).get("session", "")
    if name := request.get("metadata", {}).get("daglingsTab"):
        _tab_names[session] = str(name)
    return os.environ.get("JPY_SESSION_NAME", ""), _tab_names.get(session, session)


def show(html: str, plain: str) -> None:
    display({"text/html": html, "text/plain": plain}, raw=True)


@contextmanager
def warming() -> Iterator[None]:
    show(f"<p role='status'>{WARMING}</p>", WARMING)
    try:
        yield
    finally:
        clear_output(wait=True)
