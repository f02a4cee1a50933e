"""What a check asks Airflow to do. In every text, `HOME` stands for the scenario's own Airflow home."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from daglings.isolation.limits import Limits

HOME = "<scenario-home>"  # Nothing that a learner's file would hold by chance.
WORK = f"{HOME}/work"
METADATA = "airflow"
REST_LOGIN = {"conn_type": "http", "host": "http://localhost:8080", "login": "admin", "password": "daglings"}
MADE_TO_FAIL = "This task was made to fail."


class PastRun(Struct):
    """A DAG run in the database before the scenario starts. Each task has an XCom and an event log row."""

    dag_id: str
    logical_date: datetime
    tasks: dict[str, str]
    """State by task id."""
    state: str = "success"
    run_type: str = "scheduled"
    started: datetime | None = None
    """When it really ran. By default, at its logical date."""

    @property
    def run_id(self) -> str:
        return f"{self.run_type}__{self.logical_date.isoformat()}"


class Script(Struct):
    """Stands in for a task's code. It holds its slot for `seconds`, and the scheduler's decisions stay real."""

    seconds: float = 0
    states: tuple[str, ...] = ("success",)
    """`success`, `failed` or `skipped` for each try, or `own` for the task's own code. The last one repeats."""
    returns: Any = None
    """The XCom of a success."""
    in_worker: bool = False
    """Replaces only the operator's `execute`, in a real process, so that templates are rendered and callbacks run."""

    def state_of(self, try_number: int) -> str:
        return self.states[min(try_number, len(self.states)) - 1]


class Query(Struct):
    sql: str
    database: str = METADATA


class Preview(Struct):
    """Asks each DAG's timetable for its next `count` ticks from the moment `start`."""

    start: datetime
    count: int = 1


class _Action(Struct, tag=True, kw_only=True):
    after: timedelta = timedelta(0)


class Trigger(_Action):
    """A manual run, as from the UI."""

    dag_id: str
    logical_date: datetime | None = None
    conf: dict[str, Any] = {}


class Backfill(_Action):
    dag_id: str
    first: datetime
    last: datetime
    reprocess: str = "none"
    max_active_runs: int = 10


class Clear(_Action):
    """Clears tasks, so that they run again. By default all, and in every run."""

    dag_id: str
    task_ids: list[str] = []
    run_id: str | None = None
    downstream: bool = True
    only_failed: bool = False


class Mark(_Action):
    """Marks a task, or else the whole run, as `success` or `failed`. By default, in the latest run."""

    dag_id: str
    state: Literal["success", "failed"]
    task_id: str | None = None
    run_id: str | None = None


class Pause(_Action):
    dag_id: str
    paused: bool = True


class Answer(_Action):
    """From then on, answers a task whenever it waits for a person."""

    dag_id: str
    task_id: str
    options: list[str]
    params: dict[str, Any] = {}


class Write(_Action):
    """Writes files, or removes those given as None. Changed DAG files are parsed again."""

    files: dict[str, str | None]


class Observe(_Action):
    """Runs a query. Its rows are `outcome.rows[name]`."""

    name: str
    query: Query


class Probe(_Action):
    """Runs Python confined as a task is. The JSON value of its `result` is `outcome.probes[name].result`."""

    name: str
    code: str


class Shell(_Action):
    """Runs a file with bash, outside any task and with the metadata database open. Its exit code is the result."""

    name: str
    script: str
    """A path in the home."""
    arguments: list[str] = []
    environment: dict[str, str] = {}


Action = Trigger | Backfill | Clear | Mark | Pause | Answer | Write | Observe | Probe | Shell


class Scenario(Struct, kw_only=True, forbid_unknown_fields=True):
    files: dict[str, str] = {}
    """Text by path in the home.

    `dags/` is parsed, `plugins/` is loaded, `config/` is importable and `work/` is writable.
    Any other folder, such as `include/`, can be read.
    """
    binary_files: dict[str, bytes] = {}
    home_is_writable: bool = False
    """Whether learner code may write anywhere in the home, as on a real worker."""
    now: datetime = datetime(2025, 6, 18, 0, 5, tzinfo=UTC)
    duration: timedelta = timedelta(hours=2)
    """Virtual time after which the scheduler stops, if it has not run out of work. Zero: it never starts."""
    scheduled: bool = True
    """Whether the scheduler creates runs by itself, from timetables and assets."""
    latest_midnight: bool | list[str] = False
    """One scheduled run of these DAGs at the last midnight UTC, whatever their dates or schedule, and no other.

    If none has such an id, or with `True`, every DAG gets one, but for those without a schedule in a file that also has
    one with a schedule.
    """
    history: list[PastRun] = []
    variables: dict[str, str] = {}
    connections: dict[str, dict[str, Any]] = {}
    """Columns of Airflow's `connection` table, by connection id."""
    metadata_connection: str | None = None
    """The id of a connection to the metadata database. Without one, learner code cannot open that file."""
    rest_connection: str | None = None
    """The id of a connection whose `host` (a URL), `login` and `password` lead to Airflow's REST API.

    That user is an admin, unless `environment` gives them another role in `AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS`.
    """
    databases: dict[str, str] = {}
    """SQL that fills `work/<name>.db`, which gets a SQLite connection with its name. `METADATA` is Airflow's own."""
    pools: dict[str, int] = {}
    parallelism: Annotated[int, Meta(ge=1)] = 32
    environment: dict[str, str] = {}
    scripts: dict[str, Script] = {}
    """By a shell pattern over `dag_id.task_id`. The first match counts."""
    actions: list[Action] = []
    previews: list[Preview] = []
    queries: dict[str, Query] = {}
    """Run before any learner code, for `rows_before`, and at the end, for `rows`."""
    collect: list[str] = []
    """Glob patterns of the files to return at the end."""
    upcoming: int = 0
    """How many ticks each DAG's `upcoming` gets."""
    seed: int = 0
    """Another number gives learner code other random numbers."""
    limits: Limits = field(default_factory=Limits)

    @property
    def extends_scheduler(self) -> bool:
        """Whether some of its code would run in a real scheduler."""
        return any("AirflowPlugin" in text or "task_instance_mutation_hook" in text for text in self.files.values())

    @property
    def rest_login(self) -> dict[str, Any]:
        """The columns of `rest_connection`. `connections` may override any of them."""
        return REST_LOGIN | self.connections.get(self.rest_connection or "", {})
