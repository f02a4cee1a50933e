"""A guest, seen from the run: Airflow's supervisor, stepped on the virtual clock."""

import selectors
import signal
import socket
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Generic, Self, TypeVar

import msgspec
import structlog
from airflow.sdk.execution_time.supervisor import WatchedSubprocess, make_buffered_socket_reader

from daglings.isolation.descriptors import readable
from daglings.isolation.limits import Limit
from daglings.runtime.engine import rest
from daglings.runtime.engine.clock import Clock, moment_at
from daglings.runtime.engine.guests import Guest, Guests
from daglings.runtime.engine.logs import LogCollector
from daglings.runtime.engine.timers import Timers
from daglings.runtime.guest import notes
from daglings.runtime.outcome import Attempt, Parse, Process

LOOK_AFTER_TIMER, LOOK_AFTER_EVENT, LONGEST_BETWEEN_LOOKS = 0.001, 0.01, 0.2
"""Seconds of silence after which the run looks whether its guest waits. They grow with each look."""
EVENTS_BETWEEN_LOOKS = 200
BLOCKED_FOR = timedelta(seconds=1)
LATEST_MOMENT = 10**20 - 1


class GuestSupervisor(WatchedSubprocess):
    """As the last base of one of Airflow's supervisors, it makes that take a waiting guest instead of forking."""

    guest: Guest
    record: Process
    was_killed = False

    @classmethod
    def start(cls, *, guest: Guest, record: Process, logger: Any, **options: Any) -> Self:  # type: ignore[override]
        own = {name: value for name, value in options.items() if name not in ("target", "use_exec")}
        sockets = guest.sockets
        made = cls(pid=guest.pid, stdin=sockets["requests"], process=guest, process_log=logger, **own)  # type: ignore[arg-type]
        made.guest, made.record = guest, record
        made._register_pipe_readers(sockets["stdout"], sockets["stderr"], sockets["requests"], sockets["logs"], data={})
        return made

    def kill(self, signal_to_send: signal.Signals = signal.SIGINT, *_: Any, **__: Any) -> None:
        """It does not wait. `Supervised` lets the guest tidy up, and then ends it."""
        self.was_killed = True
        self.guest.signal(signal_to_send, whole_group=True)

    def _check_subprocess_exit(self, *_: Any, **__: Any) -> int | None:
        return self._exit_code

    def _deserialize_request(self, body: dict[str, Any] | None) -> dict[str, Any] | None:
        with suppress(AttributeError, KeyError):
            assert body is not None
            self.record.requests.append((str(body["type"]), str(body.get("key") or body.get("conn_id", ""))))
            if isinstance(self.record, Attempt) and body["type"] == "SetRenderedFields":
                self.record.rendered = dict(body["rendered_fields"])
        return body


Supervisor = TypeVar("Supervisor", bound=GuestSupervisor)


class Supervised(Generic[Supervisor]):
    def __init__(
        self,
        guests: Guests,
        clock: Clock,
        record: Process,
        start: Callable[..., Supervisor],
        work: Callable[[], object],
    ) -> None:
        self.record = record
        self.wakes_at: datetime | None = None
        self.is_ready = self.is_blocked = False
        self.may_wait_for_others: Callable[[], bool] = lambda: False
        """Whether another guest could yet free it, as by giving up a lock."""
        self.slip: str | None = None
        self._guests, self._clock, self._limits = guests, clock, guests.limits
        self._now = self._resumed_at = clock.now
        self._alarm: datetime | None = None
        self._bytes = self._lines = 0
        self._exit_code: int | None = None
        self._started: notes.Started | None = None
        self._patience = LOOK_AFTER_EVENT
        clock.show(clock.now)
        self._guest = guest = guests.start(work)
        self._timers = Timers(guests.home.timers, guest.pid)
        logger = structlog.wrap_logger(None, processors=[LogCollector(record, guests.home)], logger_name="daglings")
        self.supervisor = start(guest=guest, record=record, logger=logger.bind())
        self._listen()
        self._rest = rest.Server(guest.sockets["rest"], self.supervisor.selector, record, self._limits.rest_calls)

    @property
    def ended(self) -> bool:
        return self.record.exit_code is not None

    @staticmethod
    def serve_until_ready(together: Sequence["Supervised[Any]"]) -> None:
        """Answers whichever asks, while any does. What they may ask for until then does not depend on the order."""
        for _ in range(EVENTS_BETWEEN_LOOKS):
            loading = [
                each for each in together if not (each.is_ready or each.record.limit) and each._exit_code is None
            ]
            sources = [each.supervisor.selector for each in loading]
            if not (sources[1:] and (ready := readable(sources, 2 * LOOK_AFTER_EVENT))):
                break
            loading[sources.index(ready[0])].supervisor._service_subprocess(max_wait_time=0)
        for each in together:
            each.run(until_ready=True)

    def give_turn(self) -> None:
        with suppress(OSError):
            self._guest.sockets["notes"].sendall(b".")

    def run(self, *, until_ready: bool = False) -> None:
        """Until the guest ends or sleeps."""
        try:
            if self.wakes_at and self.wakes_at <= self._clock.now:
                self._wake(self._clock.now)
            self._work(until_ready)
        except BaseException:
            self._stop("interrupted")
            raise

    def run_alone(self, patience: float) -> None:
        """For code that runs beside the scheduler. It may sleep `patience` seconds, off the scheduler's clock."""
        self.run()
        while self.wakes_at and self.record.slept <= patience:
            self._wake(self.wakes_at)
            self.run()
        if not self.ended:
            self._stop("stall")
            self.end()

    def end(self) -> None:
        """Kills the guest if need be, and reads what it still had to say."""
        supervisor, death = self.supervisor, self._guest.death
        if self._exit_code is None and death:
            self._exit_code = death.exit_code
            self.record.is_bloated = death.extra_bytes > self._limits.memory_bytes / 2
            if death.exit_code < 0 and death.cpu_seconds >= self._limits.cpu_seconds:
                self._stop("cpu")
            if death.exit_code < 0 and not supervisor.was_killed:
                self.record.signal = -death.exit_code
        ended_by_itself = self._exit_code is not None
        if not ended_by_itself:
            self._guest.signal(signal.SIGKILL, whole_group=True)
        self._rest.close()
        # A process left in the background may hold the sockets open, so this does not wait for them to close.
        while not self.record.limit and supervisor.selector.select(0):
            supervisor._service_subprocess(max_wait_time=0)
        supervisor._cleanup_open_sockets()  # type: ignore[no-untyped-call]
        self._guest.sockets["notes"].close()
        self.wakes_at = None
        self.record.real_wait = self._timers.real_waiter
        self.record.exit_code = supervisor._exit_code = -signal.SIGKILL if self._exit_code is None else self._exit_code
        if self._started and self._started.fault:
            raise RuntimeError(f"A process could not be prepared for learner code.\n{self._started.fault}")
        if ended_by_itself and not (self._started or self.record.signal or self.record.limit):
            raise RuntimeError("\n".join(["A process ended as it started.", *(line.text for line in self.record.log)]))

    def _work(self, until_ready: bool) -> None:
        self.wakes_at, events = None, 0
        sources = [self.supervisor.selector, self._guests.control]
        while self._exit_code is None and not (self._guest.death or self.record.limit):
            if self.wakes_at or (until_ready and self.is_ready):
                return
            ready = readable(sources, self._patience)
            if self._guests.control in ready:
                self._guests.read_event()
            if self.supervisor.selector in ready:
                self._patience = min(self._patience, LOOK_AFTER_EVENT)
                self.supervisor._service_subprocess(max_wait_time=0)
            events += 1
            if not ready or events % EVENTS_BETWEEN_LOOKS == 0:
                self._look()
        self.end()

    def _look(self) -> None:
        self._patience = min(1.5 * self._patience, LONGEST_BETWEEN_LOOKS)
        is_waiting = self._timers.look() and not self.supervisor.selector.select(0)
        self.record.real_wait = self._timers.real_waiter
        due = min(filter(None, (self._timers.earliest, self._alarm)), default=None)
        self.is_blocked = is_waiting and not self._timers.earliest
        if self.is_blocked and (not due or due > self._now + BLOCKED_FOR) and self.may_wait_for_others():
            due = self._now + BLOCKED_FOR
        if not due:
            return
        if is_waiting and due > self._now:
            self.wakes_at = due
            self.record.slept = round(self.record.slept + (due - self._now).total_seconds(), 3)
        elif is_waiting or (self._timers.effort and due <= self._resumed_at + self._timers.effort):
            self._fire(due)

    def _wake(self, moment: datetime) -> None:
        self._timers.restart()
        self._resumed_at, self.wakes_at = moment, None
        self._fire(moment)

    def _fire(self, moment: datetime) -> None:
        self._now = max(self._now, moment)
        self._clock.show(self._now)
        self._patience = LOOK_AFTER_EVENT
        if self._alarm and self._alarm <= min(self._now, self._timers.earliest or self._now):
            self._alarm = None
            self._guest.signal(signal.SIGALRM)
        elif self._timers.earliest:
            self._timers.fire_earliest()
        else:
            self._patience = LOOK_AFTER_TIMER

    def _listen(self) -> None:
        selector = self.supervisor.selector
        for key in list(selector.get_map().values()):
            handler, on_close = key.data
            selector.modify(key.fileobj, key.events, (self._metered(handler), on_close))
        reader = make_buffered_socket_reader(self._read_notes(), on_close=selector.unregister)  # type: ignore[arg-type]
        selector.register(self._guest.sockets["notes"], selectors.EVENT_READ, reader)

    def _metered(self, handler: Callable[[socket.socket], bool]) -> Callable[[socket.socket], bool]:
        def read(source: socket.socket) -> bool:
            waiting = source.recv(4096, socket.MSG_PEEK)
            self._bytes += len(waiting)
            self._lines += waiting.count(b"\n")
            if self._bytes > self._limits.output_bytes or self._lines > self._limits.output_lines:
                self._stop("output")
            return handler(source)

        return read

    def _read_notes(self) -> Generator[None, bytes | bytearray, None]:
        while True:
            try:
                note: Any = msgspec.json.decode((yield), type=notes.Note)
            except (msgspec.DecodeError, UnicodeDecodeError):
                continue  # Learner code wrote to a channel that is not its own.
            match note:
                case notes.Started():
                    self._started = self._started or note
                case notes.Ready():
                    self.is_ready = True
                case notes.Exiting(code):
                    self._exit_code = code
                case notes.Crashed(error, is_in_our_code):
                    self.record.error = error if error.frames else self.record.error or error
                    if is_in_our_code:
                        self._stop("airflow")
                case notes.Slip(text):
                    self.slip = text
                case notes.Waiting(where):
                    self._patience = LOOK_AFTER_TIMER
                    self.record.stuck_at = where or self.record.stuck_at
                case notes.Alarm(moment):
                    self._alarm = moment_at(min(max(moment, 0), LATEST_MOMENT)) if moment else None
                case notes.OutOfTime(where):
                    self.record.stuck_at = where
                    self._stop("cpu")
                case notes.Deleted(transactions):
                    self.record.transactions = transactions
                case notes.Imported(values) if isinstance(self.record, Parse):
                    self.record.imported, self.record.values = True, values
                case notes.Built(arguments, empty_functions) if isinstance(self.record, Parse):
                    self.record.arguments, self.record.empty_functions = arguments, empty_functions
                case notes.Result(value):
                    self.record.result = value

    def _stop(self, limit: Limit) -> None:
        self.record.limit = self.record.limit or limit
