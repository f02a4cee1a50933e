"""The `daglings` command. Commands import what they need when they run, so that each starts quickly."""

import gc
import io
import sys

from daglings.errors import DaglingsError


def main() -> None:
    if sys.platform != "linux":
        print(
            "daglings runs on Linux. On Windows or macOS, use the dev container: see the README.",
            file=sys.stderr,
        )
        raise SystemExit(2)

    gc.disable()  # Importing makes no garbage, and what is frozen is not gone through again at exit.
    from daglings.cli.app import app

    gc.freeze()
    gc.enable()

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal has a tick mark.
    try:
        app(prog_name="daglings")
    except (DaglingsError, OSError) as error:
        print(error, file=sys.stderr)
        raise SystemExit(2) from None
    except Exception:
        import traceback

        print(f"{traceback.format_exc()}\nThis is a fault in daglings; please report it.", file=sys.stderr)
        raise SystemExit(2) from None
