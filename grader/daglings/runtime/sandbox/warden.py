"""Starts one confined run, watches it from outside, and leaves nothing of it behind."""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NoReturn

import psutil

from daglings.runtime import limits
from daglings.runtime.outcome import Limit
from daglings.runtime.sandbox import resources, syscalls
from daglings.runtime.sandbox.files import confine_files
from daglings.runtime.sandbox.usage import Meter, descendants

METER_SECONDS = 0.4
FINISHED = b"!"

Run = Callable[[Path, BinaryIO], object]
"""Gets its scratch folder, and a file to which it adds a line of JSON whenever it knows more."""


def guard(run: Run, scratch_root: Path, asker: socket.socket) -> None:
    """Answers the asker with a `Report`."""
    scratch = scratch_root / str(os.getpid())
    remove_scratch(scratch)
    scratch.mkdir(parents=True)
    resources.adopt_orphans()
    channel, run_end = socket.socketpair()
    with tempfile.TemporaryFile(buffering=0, dir=scratch_root) as journal:
        if (run_pid := os.fork()) == 0:
            channel.close()
            asker.close()
            _run_confined(run, scratch, journal, run_end)
        run_end.close()
        try:
            finished, limit = _Watch(scratch, channel, asker).until_the_end()
            _kill_descendants(but=run_pid if finished else None)
            journal.seek(0)
            last_whole_line = [b"{}", *journal.read().split(b"\n")][-2]
            verdict = json.dumps({"finished": finished, "limit": limit}).encode()
            asker.sendall(verdict[:-1] + b', "outcome": ' + last_whole_line + b"}\n")
        finally:
            _kill_descendants(but=None)
            remove_scratch(scratch)


def remove_scratch(scratch: Path) -> None:
    with suppress(OSError, RecursionError):
        shutil.rmtree(scratch)
    if scratch.exists():  # Learner code left folders that are unreadable or very deep.
        subprocess.run(["chmod", "-R", "u+rwx", scratch], check=False)
        subprocess.run(["rm", "-rf", scratch], check=False)


def _run_confined(run: Run, scratch: Path, journal: BinaryIO, channel: socket.socket) -> NoReturn:
    try:
        os.setsid()
        resources.die_with_parent()
        resources.limit_run()
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 1)
            os.dup2(nowhere.fileno(), 2)
        confine_files(readable=[], writable=[scratch])
        gate = syscalls.confine_syscalls()
        socket.send_fds(channel, [b"."], [] if gate is None else [gate])
        if gate is not None:
            os.close(gate)
        run(scratch, journal)
        channel.sendall(FINISHED)
    except BaseException:
        journal.write(json.dumps({"fault": traceback.format_exc()}).encode() + b"\n")
    finally:
        os._exit(0)


class _Watch:
    def __init__(self, scratch: Path, channel: socket.socket, asker: socket.socket) -> None:
        self._meter = Meter(scratch)
        self._channel = channel
        self._asker = asker
        self._forks_left = limits.PROCESSES - 1

    def until_the_end(self) -> tuple[bool, Limit | None]:
        """Whether the run finished, or else the limit that it passed."""
        gates = socket.recv_fds(self._channel, 1, 1)[1]
        events = select.poll()
        for source in (self._channel.fileno(), self._asker.fileno(), *gates):
            events.register(source, select.POLLIN)
        next_reading = time.monotonic() + METER_SECONDS
        while True:
            ready = dict(events.poll(max(0, next_reading - time.monotonic()) * 1000))
            if self._channel.fileno() in ready:
                return self._channel.recv(1) == FINISHED, None
            if self._asker.fileno() in ready:
                raise ConnectionResetError
            if any(ready.get(gate, 0) & select.POLLIN and not self._judge_call(gate) for gate in gates):
                return False, "processes"
            if time.monotonic() >= next_reading:
                if limit := self._meter.exceeded():
                    return False, limit
                next_reading = time.monotonic() + METER_SECONDS

    def _judge_call(self, gate: int) -> bool:
        """False for a fork too many. That one is never answered, so a fork loop stands still until it is killed."""
        if (call := syscalls.receive_call(gate)) is None:
            return True
        if call.signal_target is not None:
            syscalls.answer_call(gate, call, _is_inside(call.signal_target))
            return True
        if self._forks_left == 0:
            self._forks_left = limits.PROCESSES - len(descendants())
            if self._forks_left <= 0:
                return False
        self._forks_left -= 1
        syscalls.answer_call(gate, call, allowed=True)
        return True


def _is_inside(target: int) -> bool:
    """A target as kill(2) takes it. The run has a session of its own, so its groups hold no outsiders."""
    if target == 0:
        return True
    for process in descendants():
        with suppress(ProcessLookupError):
            if target != -1 and target in (process.pid, -os.getpgid(process.pid)):
                return True
    return False


def _kill_descendants(but: int | None) -> None:
    while victims := [process for process in descendants() if process.pid != but]:
        for process in victims:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL)
        with suppress(ChildProcessError):
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
