"""Known errors, for any DAG: the reason for each, and what to try."""

from daglings.diagnosis.airflow_2 import REMOVALS
from daglings.diagnosis.known import BY_AIRFLOW, Known

ORM_BLOCKED = (
    r"Direct database access via the ORM|Airflow Metadatabase|Database access is disabled|airflow-db-not-allowed"
    # The `airflow` command, started from a task, inherits a dummy address.
    r"|sqlalchemy\.exc\.ArgumentError: Could not parse SQLAlchemy URL|CalledProcessError.*airflow\W+db\b"
)
CALLED_TOO_SOON = (
    "`python_callable` needs the function itself. With parentheses after its name, the function runs every time "
    "Airflow reads the file, and the operator gets only what it returned. Leave the parentheses out."
)

NO_NETWORK = (
    r"name resolution|Name or service not known|Could not resolve host|unable to resolve host|Network is unreachable"
    r"|(?:Connect\w*Error|URLError|new connection).*Operation not permitted"
    r"|^PermissionError: \[Errno 1\] Operation not permitted$|^curl: \(7\)"
)
CONFINED = "Graded code has no network, and can touch only the files that its lesson names."
AVAILABLE = "Check the module's spelling. Only the standard library, Airflow and what it installs are available."
RUN_DATES = r"ds|ds_nodash|ts|ts_nodash|logical_date|data_interval_start|data_interval_end"
NO_DATE = (
    r"This run has no logical date, and so no `\1`: it was started by an asset, or triggered without a date. "
    "Every run has `dag_run.run_after`."
)


# The first match counts.
KNOWN = [
    *REMOVALS,
    Known(
        "metadata-database-closed",
        ORM_BLOCKED,
        "Airflow 3 keeps tasks away from its metadata database on purpose. `@provide_session`, `create_session`, "
        "`settings.Session` and `airflow db` commands worked in Airflow 2 tasks, but a worker now refuses them.",
    ),
    Known(
        "naive-datetime",
        r"naive datetime|offset-naive",
        "That datetime has no time zone, and Airflow's dates all have one. `datetime.utcnow()` and a bare "
        "`datetime.now()`, common in Airflow 2 tutorials, leave it out. Use `datetime.now(timezone.utc)`.",
        code=r"utcnow\(|datetime\.(?:now|today)\(\)",
    ),
    Known(
        "naive-datetime",
        r"naive datetime|offset-naive",
        "One of these datetimes has no time zone, and Airflow's dates all have one. Give it its `tzinfo`.",
    ),
    Known(
        "bare-xcom-pull",
        r"\bNone(?:Type)?\b",
        "An `xcom_pull` without `task_ids=` looks only at the task's own XComs on Airflow 3, and so gives `None`. "
        "Name the task that pushed the value.",
        code=r"xcom_pull\(\s*(?:\)|(?:key|default)\s*=(?!(?s:.){0,200}task_ids))",
    ),
    Known(
        "unfilled-template",
        r"^(?:FileNotFoundError|ValueError).*(\{\{.*?\}\})",
        r"`\1` was never filled in. Airflow renders only an operator's `template_fields`, after `__init__` and "
        "before `execute`, and never a string inside a function.",
    ),
    Known(
        "missing-f-prefix",
        r"^(?:FileNotFoundError|ValueError).*(\{\w+\})",
        r"`\1` is still in braces. Python fills it in only in an f-string, which has the prefix `f`.",
        code=r"""(?<![\w"'])(["'])[^"'{\n]{0,200}\{\w+\}[^"'\n]{0,200}\1(?!\.format)""",
    ),
    Known("no-logical-date", rf"^UndefinedError: '({RUN_DATES})' is undefined", NO_DATE),
    Known("no-logical-date", rf"^KeyError: '({RUN_DATES})'", NO_DATE, line=r"context|kwargs|ctx"),
    Known("no-logical-date", rf"required positional arguments?: '({RUN_DATES})'", NO_DATE, line=BY_AIRFLOW),
    Known(
        "parameters-for-params",
        r"^UndefinedError: 'dict object' has no attribute '(\w+)'",
        r"A template's `params.\1` comes from `params=`. What you gave as `parameters=` goes to the database "
        "instead, for the SQL's placeholders.",
        code=r"(?s)^(?=.*\bparameters\s*=)(?=.*\{\{\s*params\b)",
        no_code=r"\bparams\s*=",
    ),
    Known("called-too-soon", r"`python_callable` param must be callable", CALLED_TOO_SOON),
    Known(
        "missing-connection",
        r"conn_id `(.*?)` isn't defined",
        r"Your own connections are never read. Give this one with `--conn \1=URI`.",
        r"There is no connection called `\1`. The lesson gives the connection's id.",
    ),
    Known(
        "missing-variable",
        r"Variable (\S+) (?:not found|does not exist)",
        r"Your own Variables are never read. Set this one with `--var \1=VALUE`.",
        "",
    ),
    Known(
        "missing-variable",
        r"Variable.*(?:not found|does not exist)|VARIABLE_NOT_FOUND",
        "Your own Variables are never read. Set this one with `--var KEY=VALUE`.",
        "That Variable is not set. Check its key against the lesson, or give `Variable.get` a `default`.",
    ),
    Known(
        "text-for-number",
        r"unsupported type for timedelta \w+ component: str",
        "`timedelta` needs a number, and got text. Convert it with `int`.",
    ),
    Known(
        "module-for-class",
        r"'module' object is not callable|module 'datetime' has no attribute",
        "That name is a module, not the class or function in it. Check how it is imported.",
    ),
    Known(
        "bare-sql",
        r"Textual SQL expression",
        "SQLAlchemy does not run a bare string. Build the statement from a model, or wrap it in `text`.",
    ),
    Known(
        "database-locked",
        r"database is locked|'reason': 'Database error'",
        "An earlier transaction is still open, and holds the database. Commit it, and close its session.",
    ),
    Known(
        "foreign-key",
        r"FOREIGN KEY constraint failed",
        "A row refers to one that is missing, or that you are deleting. Check the order of your statements.",
        "Other rows still refer to what you are deleting. Delete only what the lesson names.",
    ),
    Known(
        "schedule-is-function",
        r"<function .* is not a valid schedule",
        "`schedule` got a function. Call it, and pass what it returns.",
    ),
    Known("invalid-schedule", r"interval must be positive", "A `timedelta` in `schedule` must be longer than zero."),
    Known(
        "invalid-schedule",
        r"AirflowTimetableInvalid",
        "`schedule` is neither a preset nor a cron expression. A preset begins with `@`. Cron has five fields: "
        "minute (0-59), hour (0-23), day of the month, month and day of the week.",
    ),
    Known(
        "text-for-bytes",
        r"Strings must be encoded before hashing",
        "`hashlib` takes bytes. Call `.encode()` on the text.",
    ),
    Known(
        "unknown-weight-rule",
        r"Unknown priority strategy",
        "`weight_rule` takes `downstream`, `upstream` or `absolute`.",
    ),
    Known(
        "unmappable-result",
        r"unmappable return type",
        "A task that others expand over must return a list or a dictionary. Build a real list of plain values.",
    ),
    Known(
        "invalid-branch",
        r"must contain only valid task_ids|Unable to branch to the specified tasks",
        "A branch task returns a task's id as text, spelt as in the DAG, or a list of such ids, or just `None`.",
    ),
    Known(
        "invalid-branch",
        r"_TaskDecorator|XComArg|'function' object is not iterable",
        "The branch returned a function or a task itself. Return the task's id as text, in quotes.",
        code=r"task\.branch|BranchPython",
        line=BY_AIRFLOW,
    ),
    Known(
        "cycle",
        r"Cycle detected",
        "Following the arrows leads back to that task, so it could never start. Remove one of them.",
    ),
    Known(
        "duplicate-task-id",
        r"Task id '(.*?)' has already been added",
        r"Two tasks have the id `\1`. Each needs its own.",
    ),
    Known(
        "arrow-between-lists",
        r"for (?:>>|<<): 'list' and 'list'",
        "An arrow cannot have a list on both sides. Draw the arrows from each task of one list in turn, "
        "or use `cross_downstream` from `airflow.sdk`.",
    ),
    Known(
        "task-not-called",
        r"_TaskDecorator",
        "A function with `@task` becomes a task only when it is called. Put parentheses after its name, "
        "and draw arrows to what the call returns.",
        line=r"\S",
    ),
    Known(
        "arrow-to-non-task",
        r"for (?:>>|<<): |has no attribute 'update_relative'",
        "Arrows join tasks, and one side of this arrow is something else. Use the variable that holds the operator, "
        "or the call of a function with `@task`.",
    ),
    Known(
        "task-argument-on-dag",
        r"DAG.__init__.* argument '(retries|retry_delay|trigger_rule|owner|pool\w*|queue|\w*weight\w*)'",
        r"`\1` belongs to tasks, not to the DAG. Give it to a task, or to all of them through `default_args`.",
    ),
    Known(
        "unknown-argument",
        r"Invalid arguments were passed to (\w+)",
        r"`\1` has no argument of that name. Check its spelling, and whether it belongs to the DAG instead.",
    ),
    Known(
        "positional-argument",
        r"Use keyword arguments when initializing|missing keyword arguments?",
        'An operator takes its arguments by name, as in `task_id="..."`. Name each, and leave out none that it needs.',
    ),
    Known(
        "missing-task-argument",
        r"missing required argument\(s\)",
        "The call of a function with `@task` needs a value for each parameter. Those that Airflow fills in, "
        "such as `run_id`, go last in the `def`, and stay out of the call.",
    ),
    Known(
        "unknown-trigger-rule",
        r"trigger_rule must be one of.*received '(.*?)'",
        r"`\1` is not a trigger rule. Choose one from that list.",
    ),
    Known(
        "unserializable-xcom",
        r"Cannot serialize object of type <class '(?:[\w.]+\.)?(\w+)'",
        r"What a task returns is pushed as an XCom, and an XCom cannot store a `\1`. "
        "Return something plain, such as a string, a number, a list or a dictionary.",
    ),
    Known(
        "missing-xcom-key",
        r"""XComArg result from (\S+) at .* with key="(?!return_value")(.*?)" is not found""",
        r"`\1` pushed no XCom with the key `\2`. A dictionary that a task returns is one XCom, unless the task has "
        "`multiple_outputs=True`. Set that, or pass the whole dictionary on.",
        no_code=r"multiple_outputs\s*=\s*True|xcom_push",
    ),
    Known(
        "missing-xcom",
        r"""XComArg result from (\S+) at .* with key="(.*?)" is not found""",
        r"`\1` pushed no XCom with the key `\2` in this run.",
    ),
    Known(
        "xcom-outside-task",
        r"XComArg",
        "Outside a task, the result of a task is only a placeholder, since nothing has run yet. "
        "Pass it to another task, and use the value there.",
        line=r"\S",
    ),
    Known(
        "unfilled-template",
        r"bash.*(?:syntax error|unexpected EOF)(?s:.*)\{ ?(?:ti\.|ds\b|params\.|var\.)",
        "The template reached the shell unfilled. It needs `{{` and `}}`, and an f-string turns those into single "
        "braces. Use a plain string.",
    ),
    Known(
        "bash-missing-file",
        r"Bash command failed(?s:.*)^(?!Running command)(.*No such file or directory)",
        r"The shell said: \1. A Bash task runs in an empty temporary folder unless it has a `cwd`.",
        no_code=r"\bcwd\b|\bcd ",
    ),
    Known(
        "bash-missing-file",
        r"Bash command failed(?s:.*)^(?!Running command)(.*No such file or directory)",
        r"The shell said: \1.",
    ),
    Known(
        "sensor-timeout",
        r"^AirflowSensorTimeout",
        "The sensor gave up. Check what it waits for, and its `timeout`, in which a bare number means seconds.",
        "",
    ),
    Known(
        "missing-table",
        r"no such table: (\S+)",
        r"That database has no table `\1`. Given an unknown path, SQLite creates an empty database, and your own "
        "are out of reach. Create the table in an earlier task.",
        r"That database has no table `\1`. Given an unknown path, SQLite creates an empty database. "
        "Reach it through the lesson's connection.",
        code=r"sqlite3\.connect|sqlite:///",
    ),
    Known(
        "missing-table",
        r"no such table: (\S+)",
        r"That database has no table `\1`. Your own databases are out of reach: create the table in an earlier task.",
        r"The database of that connection has no table `\1`.",
    ),
    Known(
        "sql-placeholder",
        r'OperationalError: .*near "%": syntax error',
        "`%s` is the placeholder of PostgreSQL and MySQL. SQLite's is `?`, and a hook has its own in `placeholder`.",
        code=r"%s|%\(\w+\)s",
    ),
    Known(
        "sql-syntax",
        r'OperationalError: .*(?:near ".*": syntax error|unrecognized token)',
        "The database cannot read the SQL at that point. A date or text pasted into it, even by a template, needs "
        "quotes around it, and a quote inside it ends it early. Pass values as parameters, which avoids both.",
        code=r"""(?is)(?:=|<|>|VALUES|BETWEEN|IN) *\(?['"]?(?:\{|%s['"]|" *\+)""",
    ),
    Known(
        "sql-syntax",
        r'OperationalError: .*(?:near ".*": syntax error|unrecognized token)',
        "The database cannot read the SQL at that point.",
        "",
    ),
    Known(
        "column-count",
        r"\d+ values for \d+ columns|has \d+ columns but \d+ values",
        "The number of values in a row must match the columns that you insert into. Name the same ones on both sides.",
    ),
    Known(
        "duplicate-row",
        r"UNIQUE constraint failed",
        "A row with that key is already there, perhaps from an earlier run. Replace it, or delete it first.",
    ),
    Known(
        "python-logic-in-sql",
        r"Boolean value of this clause is not defined",
        "Python's `and`, `or` and `not` do not work on SQLAlchemy conditions. Pass each condition to `where`.",
    ),
    Known(
        "names-for-assets",
        r"All elements in 'schedule' should be",
        "A list in `schedule` holds `Asset` objects, not their names.",
    ),
    Known(
        "expand-needs-list",
        r"expand\(\) got an unexpected type",
        "`expand` takes a list to map over. Give a fixed value to `partial` instead.",
    ),
    Known(
        "missing-class-argument",
        r"__init__\(\) missing \d+ required",
        "That class needs the arguments that the error names. Pass them.",
    ),
    Known(
        "missing-argument",
        r"missing \d+ required positional argument",
        "Airflow fills in only parameters named after context values, such as `logical_date`. "
        "Pass the others with `op_kwargs`, or remove them.",
        line=BY_AIRFLOW,
    ),
    Known(
        "undefined-name",
        r"NameError: name '(\w+)'",
        r"Nothing called `\1` exists at that point. Check its spelling, and import or define it first.",
    ),
    Known(
        "missing-provider",
        r"No module named '(airflow\.providers\.[\w.]+)'",
        r"`\1` is not among the installed providers. If it is spelt right, install its `apache-airflow-providers-` "
        "package into the Python environment of daglings.",
        AVAILABLE,
    ),
    Known(
        "missing-provider",
        r"""Unknown hook type "(.*?)"|task decorator '(\w+)' not found""",
        r"The provider for `\1\2` is not installed. Install its `apache-airflow-providers-` package into the Python "
        "environment of daglings.",
        "",
    ),
    Known(
        "defined-in-dag-file",
        r"No module named 'unusual_prefix_",
        "Airflow imports this function or class by its path, and a DAG file has no such path. Move it to a module "
        "in `plugins/`, and import it from there.",
    ),
    Known(
        "import-from-root",
        r"No module named '(dags|plugins|config)'",
        r"Airflow puts the folder `\1` itself on Python's path, not the one above it. Leave `\1.` out of the import.",
    ),
    Known(
        "missing-library",
        r"No module named '(.*?)'",
        r"If `\1` is a library, install it into the Python environment of daglings. If it is your own module, put it "
        "in the DAG's folder, or in the project's `plugins/`.",
        "",
    ),
    Known("missing-library", r"No module named", "Check the module's spelling, and that it is installed.", AVAILABLE),
    Known(
        "missing-command",
        r"([^\s:]+): command not found",
        r"The shell found no `\1` among the system's programs or in the Python environment of daglings.",
        "",
    ),
    Known(
        "missing-template",
        r"^TemplateNotFound",
        "A value that ends in `.sh` or `.sql` names a template file, which is looked for in the DAG's folder and in "
        "`template_searchpath`. To run a script without rendering it, end the command with a space.",
    ),
    Known(
        "other-executor",
        r"^UnknownExecutorException",
        "daglings has one executor, which runs every task on this machine. Leave `executor` out to play the DAG.",
        "",
    ),
    Known(
        "package-install",
        r"^CalledProcessError: .*\b(?:pip|uv)\b.*\binstall\b",
        "Packages cannot be installed during a play, which has no network.",
        "",
    ),
    Known(
        "no-virtualenv",
        r"^CalledProcessError: .*'-m', 'venv'|Unable to create new virtual environment",
        "daglings could not make the task's virtual environment, and could install no packages in one.",
        "",
    ),
    Known(
        "missing-dag",
        r"Dag with dag_id: '(.*?)' not found",
        r"No DAG of this play has the id `\1`. If another file defines it, play the folder that holds both.",
        "",
    ),
    Known(
        "missing-dag-run",
        r"Dag run with run_id: '.*?' not found",
        "With `reset_dag_run`, this means that a run with another id already has that logical date.",
        "",
    ),
    Known(
        "inactive-asset",
        r"^AirflowInactiveAssetInInletOrOutletException",
        "Another asset has the same name or the same URI, and Airflow keeps only one of them active. Wherever an "
        "asset is defined, give it the same name and URI. Two assets cannot share a URI.",
    ),
    Known(
        "undefined-in-template",
        r"^UndefinedError",
        "A template names something that this run does not have. Check its spelling, and the run's `params` and conf.",
        "",
    ),
    Known("not-utf-8", r"^UnicodeDecodeError: 'utf-8'", "A file is not in UTF-8. Save it with that encoding.", ""),
    Known("task-timeout", r"^AirflowTaskTimeout", "The task took longer than its `execution_timeout`."),
    Known(
        "syntax-error",
        r"^(?:Syntax|Indentation|Tab)Error",
        "Python cannot read the file. Look at that line and at the one before it.",
    ),
    Known(
        "lone-surrogate",
        r"surrogates not allowed",
        "A text holds half a character, as a lone `\\\\ud800` is. It cannot be printed or stored. Write the whole one.",
    ),
    Known(
        "exits-python", r"^SystemExit", "Your code exits Python. Remove the call: Airflow needs the process to go on."
    ),
    Known(
        "out-of-memory",
        r"^MemoryError|Cannot allocate memory|can't start new thread",
        "It ran out of memory. Look for a list or a string that keeps growing, or for too many threads.",
    ),
    Known(
        "file-too-large",
        r"File too large",
        "It wrote a file larger than the limit `file_bytes`. If that is meant, raise it with `--limit`.",
        "It wrote a file larger than the grader allows. Look for a loop that keeps writing.",
    ),
    Known(
        "no-network",
        NO_NETWORK,
        "A play has no network, so that it cannot reach your real systems.",
        CONFINED,
    ),
    Known(
        "not-permitted",
        r"Operation not permitted|Permission denied",
        "A play can reach only a copy of your project, `/tmp` and its working folder.",
        CONFINED,
    ),
    Known(
        "missing-file",
        r"^FileNotFoundError",
        "A play sees only a copy of your project, and an empty `/tmp` of its own. If the file is one of the "
        "project's, build its path from `Path(__file__).parent`.",
        "",
    ),
]
