"""What happened in a scenario. Times are on the virtual clock."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct

from daglings.isolation.limits import Limit

Rows = list[list[Any]]


class Frame(Struct):
    path: str
    """In the home, such as `dags/lib/dates.py`."""
    line: int
    function: str

    @property
    def file(self) -> str:
        return self.path.rpartition("/")[2]


class Error(Struct):
    type: str
    text: str
    frames: list[Frame] = []
    """Only those in the scenario's own files, outermost first."""
    cause: "Error | None" = None

    def chain(self) -> Iterator["Error"]:
        yield self
        if self.cause:
            yield from self.cause.chain()


class LogLine(Struct, array_like=True):
    source: str
    """The logger's name. Printed lines come from `task.stdout` and `task.stderr`."""
    level: str
    text: str


class Transaction(Struct):
    """Rows that learner code deleted from the metadata database, whether or not it then committed."""

    deleted: dict[str, int] = {}
    through_orm: dict[str, int] = {}


class RestCall(Struct):
    method: str
    target: str
    """The path with its query."""
    status: int
    refusal: str
    """The start of the answer, if the status is 400 or above."""


class Value(Struct):
    type: str
    shown: str
    plain: Any = None
    """The value itself, for numbers and short texts."""


class Process(Struct, kw_only=True):
    """What any run of learner code leaves."""

    name: str = ""
    """Of a trigger or a callback: what it is, and whose."""
    log: list[LogLine] = []
    error: Error | None = None
    callback_error: Error | None = None
    """The first error in a task's callback. Airflow only logs these."""
    exit_code: int | None = None
    signal: int | None = None
    """The signal that ended it, or its shell script, unless the run sent that."""
    is_bloated: bool = False
    """It took over half of the memory that it may."""
    limit: Limit | None = None
    stuck_at: Frame | None = None
    """Where the code was when it ran out of time, or last went to sleep."""
    slept: float = 0
    was_woken_late: bool = False
    """Of a trigger that polled so often in vain that it was let poll less."""
    real_wait: str | None = None
    """The command line of a program that waited on the machine's clock, where the virtual one cannot reach."""
    requests: list[tuple[str, str]] = []
    """Calls to Airflow's API and the key of each, such as `("GetVariable", "region")`."""
    rest_calls: list[RestCall] = []
    transactions: list[Transaction] = []
    result: Any = None


class Parse(Process, kw_only=True):
    imported: bool = False
    """False if the import failed, or if Airflow took the file for something other than a DAG file."""
    import_error: str | None = None
    values: dict[str, Value] = {}
    """Module-level names."""
    arguments: dict[str, dict[str, dict[str, str]]] = {}
    """By DAG and task, the plain values given to its operator, as Python shows them. Airflow serializes only some."""
    empty_functions: list[tuple[str, str]] = []
    """The DAG and the task of each Python function that does nothing."""
    warnings: list[str] = []


class Attempt(Process, kw_only=True):
    """One stay of a task in a worker slot."""

    dag_id: str
    task_id: str
    run_id: str
    map_index: int
    try_number: int
    queue: str
    pool: str
    pool_slots: int
    priority: int
    started: datetime
    ended: datetime | None = None
    state: str = "running"
    """Airflow's state; `unreported` if the process left without one; `vanished` if its own row is gone."""
    scripted: bool = False
    """A `Script` took the place of the task's own code."""
    rendered: dict[str, Any] = {}
    """Its template fields, filled in."""


class Tick(Struct):
    run_after: datetime
    logical_date: datetime | None
    interval: tuple[datetime, datetime] | None


class Task(Struct):
    operator: str
    downstream: list[str]
    trigger_rule: str
    retries: int
    pool: str
    queue: str
    mapped: bool
    serialized: dict[str, Any]


class Dag(Struct):
    file: str
    start_date: datetime | None
    end_date: datetime | None
    catchup: bool
    timetable: str
    schedule: str
    tasks: dict[str, Task]
    first_tick: Tick | None
    """The first run that the scheduler would create if the DAG were new at `scenario.now`."""
    previews: list[list[Tick]]
    serialized: dict[str, Any]
    schedule_error: str | None = None
    """Why the timetable cannot name a moment. The scheduler only logs this, and creates no run."""
    upcoming: list[Tick] = []
    """The runs that the scheduler would create next, after the scenario."""
    is_paused: bool = False
    forced_run: bool = False
    """`latest_midnight` gave it a run that its own dates and schedule would not."""
    also_in: list[str] = []
    """Other files that define a DAG with this id."""


class TaskInstance(Struct):
    task_id: str
    map_index: int
    state: str | None
    try_number: int
    xcoms: dict[str, Any]


class DagRun(Struct):
    dag_id: str
    run_id: str
    run_type: str
    state: str
    run_after: datetime
    logical_date: datetime | None
    interval: tuple[datetime, datetime] | None
    started: datetime | None
    ended: datetime | None
    version: int | None
    tasks: list[TaskInstance]

    @property
    def states(self) -> dict[str, str | None]:
        return {task.task_id: task.state for task in self.tasks}


class Outcome(Struct):
    parses: dict[str, Parse] = {}
    """The latest parse of each file, by its path under `dags/`."""
    ignored: list[str] = []
    """Python files under `dags/` that `.airflowignore` hides."""
    plugins: Process | None = None
    """The loading of the files in `plugins/`, if there are any."""
    plugin_errors: dict[str, Error] = {}
    """By path in the home."""
    dags: dict[str, Dag] = {}
    runs: list[DagRun] = []
    """Runs of the parsed DAGs, oldest first."""
    attempts: list[Attempt] = []
    callbacks: list[Process] = []
    triggers: list[Process] = []
    probes: dict[str, Process] = {}
    refusals: list[str] = []
    """Why Airflow turned down an action."""
    rows_before: dict[str, Rows] = {}
    rows: dict[str, Rows] = {}
    columns: dict[str, list[str]] = {}
    """Of each query's rows."""
    lost: dict[str, int] = {}
    """By table, how many of the rows that the scenario began with were deleted or changed."""
    files: dict[str, str] = {}
    ended: datetime | None = None
    """Where the clock stood at the end."""
    limit: Limit | None = None
    """Why the scenario was cut short. All else holds what had happened until then."""
    breakdown: str | None = None
    """With the limit `airflow`: the error with which Airflow's own processes gave up on the learner's code."""
    scheduler_errors: list[Error] = []
    """Errors of plugins, such as timetables and listeners, that the scheduler only logged."""
    hidden_errors: list[str] = []
    """What Airflow's scheduler and APIs caught themselves."""
    fault: str | None = None
    """A failure of the grader itself."""

    @property
    def processes(self) -> list[Process]:
        loading = [*([self.plugins] if self.plugins else []), *self.parses.values()]
        return [*loading, *self.attempts, *self.callbacks, *self.triggers, *self.probes.values()]


class Progress(Struct):
    now: datetime
    attempts: int
