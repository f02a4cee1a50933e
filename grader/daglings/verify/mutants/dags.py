"""Damage that is particular to Airflow: to arrows, trigger rules, tasks, schedules and zones."""

import ast
import re
from collections.abc import Iterator, Mapping

from daglings.verify.mutants.source import Edit, Source, called, is_arrow, is_task_decorator, is_text, keyword

PRESETS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
CRON = re.compile(r"(?:[\d*,/-]+ ){2}[\dL*,/-]+ [\w*,/-]+ [\w#*,/-]+")
WINTER_TWIN = "Europe/London"
"""It agrees with UTC for half of the year."""


def damage(source: Source, upstream: Mapping[str, int]) -> Iterator[Edit]:
    """`upstream` says how many tasks each one waits for."""
    yield from _arrows(source)
    yield from _trigger_rules(source, upstream)
    for kind in (_bodies, _schedules, _dag_settings, _zones):
        yield from kind(source)


def _arrows(source: Source) -> Iterator[Edit]:
    for node in filter(is_arrow, source.nodes(ast.BinOp)):
        left, right = source.of(node.left), source.of(node.right)
        start = source.of(node.left.right) if isinstance(node.left, ast.BinOp) else left
        yield source.replacing(node, f"({left}, {right})[1]", f"drop the arrow from {start} to {right}")
    for call in source.nodes(ast.Call):
        if called(call) in ("chain", "chain_linear"):
            maker, links = source.of(call.func), list(map(source.of, call.args))
            for cut in range(1, len(links)):
                halves = f"({maker}({', '.join(links[:cut])}), {maker}({', '.join(links[cut:])}))"
                yield source.replacing(call, halves, f"drop the arrow from {links[cut - 1]} to {links[cut]}")


def _trigger_rules(source: Source, upstream: Mapping[str, int]) -> Iterator[Edit]:
    for maker, pattern in _tasks(source):
        awaited = max((number for task_id, number in upstream.items() if re.fullmatch(pattern, task_id)), default=0)
        given = keyword(maker, "trigger_rule")
        for rule in ("all_done", "one_success")[:awaited] + ("always",) * bool(given):
            if not given:
                yield source.with_argument(maker, f'trigger_rule="{rule}"')
            elif getattr(given, "value", None) != rule:
                yield source.replacing(given, f'"{rule}"')


def _tasks(source: Source) -> Iterator[tuple[ast.expr, str]]:
    """Each call or decorator that makes a task, with a pattern for its id."""
    for call in source.nodes(ast.Call):
        if (task_id := keyword(call, "task_id")) and not is_task_decorator(call) and called(call) != "xcom_pull":
            yield call, _pattern(task_id)
    for function in source.functions():
        for decorator in filter(is_task_decorator, function.decorator_list):
            yield decorator, _pattern(keyword(decorator, "task_id") or ast.Constant(function.name))


def _pattern(task_id: ast.expr) -> str:
    parts = task_id.values if isinstance(task_id, ast.JoinedStr) else [task_id]
    return r"(?:.*\.)?" + "".join(
        re.escape(str(each.value)) if isinstance(each, ast.Constant) else ".*" for each in parts
    )


def _bodies(source: Source) -> Iterator[Edit]:
    callables = {called(each) for call in source.nodes(ast.Call) if (each := keyword(call, "python_callable"))}
    for function in source.functions():
        if function.name in callables or any(map(is_task_decorator, function.decorator_list)):
            yield source.with_body(function, "pass", "empty the task")
    for call in source.nodes(ast.Call):
        if command := keyword(call, "bash_command"):
            yield source.replacing(command, '"true"', "empty the task")
            if not re.fullmatch(r"""f?["']echo [^<>|;&$]*["']""", source.of(command)):
                yield source.replacing(command, f'{source.of(command)} + " || true"', "swallow errors")


def _schedules(source: Source) -> Iterator[Edit]:
    for node in source.nodes(ast.Constant):
        if isinstance(node.value, str) and CRON.fullmatch(cron := PRESETS.get(node.value, node.value)):
            minute, hour, day, month, weekday = cron.split()
            for fields in (
                (minute, str((int(hour) + 12) % 24) if hour.isdigit() else "*/2", day, month, weekday),
                (minute, hour, "1-30" if day == "*" else "2", month, weekday) if weekday == "*" else (),
                (minute, hour, day, "1-11", weekday),
                (minute, hour, day, month, "1-5" if weekday == "*" else "*") if day == "*" else (),
            ):
                if fields:
                    yield source.replacing(node, f'"{" ".join(fields)}"')
    for call in source.nodes(ast.Call):
        if called(call) == "CronDataIntervalTimetable" and call.args:
            yield source.replacing(call, source.of(call.args[0]), "use the bare cron expression")


def _dag_settings(source: Source) -> Iterator[Edit]:
    for call in source.nodes(ast.Call):
        if called(call) in ("DAG", "dag") and keyword(call, "schedule"):
            if keyword(call, "start_date") and not keyword(call, "catchup"):
                yield source.with_argument(call, "catchup=True")
            if not keyword(call, "end_date"):
                yield source.with_argument(call, 'end_date=__import__("pendulum").datetime(2040, 1, 1)')


def _zones(source: Source) -> Iterator[Edit]:
    for call in source.nodes(ast.Call):
        zone = keyword(call, "tz") or keyword(call, "timezone") or keyword(call, "tzinfo")
        if zone and is_text(zone):
            yield source.replacing(zone, f'"{WINTER_TWIN}"' if "UTC" in source.of(zone) else '"UTC"')
        elif called(call) == "datetime" and not zone:
            yield source.with_argument(call, f'tzinfo=__import__("pendulum").timezone("{WINTER_TWIN}")')
        elif called(call) == "now" and call.args:
            local = f"{source.of(call.func)}().replace(tzinfo={source.of(call.args[0])})"
            yield source.replacing(call, local, "take the machine's local time for UTC")
