"""The notebook front end: `%load_ext daglings.notebook`."""

from typing import Any


def load_ipython_extension(shell: Any) -> None:
    pass
