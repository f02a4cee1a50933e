"""Single key presses from a terminal."""

import os
import select
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager

END_OF_INPUT = "\x04"


class Keyboard:
    """Without a terminal it has no keys."""

    def __init__(self) -> None:
        self._settings = termios.tcgetattr(sys.stdin) if sys.stdin.isatty() and sys.stdout.isatty() else None

    @property
    def is_there(self) -> bool:
        return self._settings is not None

    @contextmanager
    def by_key(self) -> Iterator[None]:
        """Keys then count at once, and are not echoed."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            self._take_keys()
            yield
        finally:
            self._restore()

    @contextmanager
    def by_line(self) -> Iterator[None]:
        """For `input`, within `by_key`."""
        self._restore()
        try:
            yield
        finally:
            self._take_keys()

    def pressed(self, *, wait: bool = False) -> str:
        """Empty if none was. An arrow or a function key arrives as several letters, which mean nothing."""
        if not (self._settings and select.select([sys.stdin], [], [], None if wait else 0)[0]):
            return ""
        key = os.read(sys.stdin.fileno(), 1)
        if key == b"\x1b":
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
        return key.decode(errors="replace").lower() or END_OF_INPUT

    def _take_keys(self, *_: object) -> None:
        if self._settings:
            tty.setcbreak(sys.stdin, termios.TCSANOW)
            signal.signal(signal.SIGCONT, self._take_keys)  # After Ctrl-Z, the shell has put its own settings back.

    def _restore(self) -> None:
        signal.signal(signal.SIGCONT, signal.SIG_DFL)
        if self._settings:
            termios.tcsetattr(sys.stdin, termios.TCSANOW, self._settings)
