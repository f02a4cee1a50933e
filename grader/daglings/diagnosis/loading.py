"""Findings about the files: what did not load, and what Airflow warned of or passed over."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from msgspec.structs import replace

from daglings.diagnosis import expected
from daglings.diagnosis.explainer import Explainer, first_lines
from daglings.diagnosis.finding import Finding, Place
from daglings.runtime.outcome import Outcome
from daglings.text import listed


def loading_findings(explainer: Explainer, outcome: Outcome) -> Iterator[Finding]:
    failures = [explainer.plugin_failure(path, error) for path, error in outcome.plugin_errors.items()]
    if outcome.plugins and outcome.plugins.error and not (failures or outcome.plugins.limit):
        failures.append(explainer.plugin_failure("plugins/", outcome.plugins.error))
    for file, parse in outcome.parses.items():
        if not (parse.limit or outcome.limit == "interrupted"):
            failures += filter(None, [explainer.load_failure(f"dags/{file}", parse)])
    yield from failures
    if not (outcome.dags or failures or outcome.limit):
        yield _nothing_found(explainer, outcome)
    elif outcome.dags:
        yield from _uncalled(explainer, outcome)
        yield from _passed_over(explainer, outcome)
    for path in explainer.own_files:
        if path.endswith(".airflowignore") and explainer.source(path).startswith("\ufeff"):
            summary = f"{explainer.name(path)} starts with a byte order mark, which spoils its first line for Airflow."
            yield Finding("ignore-file-bom", summary, "Save it as UTF-8 without one.", level="warning")
    yield from _duplicates(explainer, outcome)
    yield from _warnings(explainer, outcome)
    if ignored := [explainer.name(f"dags/{file}") for file in outcome.ignored]:
        summary = f"`.airflowignore` hides {listed(ignored)}, so Airflow looks for no DAG there."
        yield Finding("ignored-files", summary, places=tuple(map(Place, ignored)), level="note")


def _nothing_found(explainer: Explainer, outcome: Outcome) -> Finding:
    files = [path for path in explainer.own_files if path.startswith("dags/") and path.endswith(".py")]
    imported = [f"dags/{file}" for file, parse in outcome.parses.items() if parse.imported]
    if imported:
        return expected.no_dag(explainer, imported[0])
    if unhidden := [path for path in files if path.removeprefix("dags/") not in outcome.ignored]:
        return expected.not_imported(explainer, unhidden[0])
    return Finding("no-dag", "Airflow found no file that could hold a DAG.")


def _uncalled(explainer: Explainer, outcome: Outcome) -> Iterator[Finding]:
    """Among files with DAGs, one without is most likely a helper, unless it has a `@dag` of its own."""
    with_dags = {file for dag in outcome.dags.values() for file in (dag.file, *dag.also_in)}
    for file, parse in outcome.parses.items():
        is_sound = parse.imported and not (parse.error or parse.import_error)
        if is_sound and file not in with_dags and re.search(r"^@dag\b", explainer.code(f"dags/{file}"), re.MULTILINE):
            yield replace(expected.no_dag(explainer, f"dags/{file}"), level="warning")


def _passed_over(explainer: Explainer, outcome: Outcome) -> Iterator[Finding]:
    """A file that Airflow does not import, and that no other file names, may be meant to make DAGs through a helper."""
    words = {word for path in explainer.own_files for word in re.findall(r"\w+", explainer.source(path))}
    for file, parse in outcome.parses.items():
        path, stem = f"dags/{file}", PurePosixPath(file).stem
        is_skipped = not (parse.imported or parse.error or parse.import_error or parse.exit_code or parse.limit)
        if (
            is_skipped
            and stem not in words
            and re.search(r"(?m)^(?:for |\S.*= *)?[\w.]+\(|^for ", explainer.source(path))
        ):
            yield replace(expected.not_imported(explainer, path), level="warning")


def _duplicates(explainer: Explainer, outcome: Outcome) -> Iterator[Finding]:
    for dag_id, dag in outcome.dags.items():
        if dag.also_in:
            names = [explainer.name(f"dags/{file}") for file in (dag.file, *dag.also_in)]
            yield Finding(
                "duplicate-dag-id",
                f"{listed(names)} each define a DAG with the id `{dag_id}`. The one in {names[0]} was played.",
                "On Airflow they would keep replacing each other. Give each its own id.",
                places=tuple(map(Place, names)),
                dag_id=dag_id,
            )


def _warnings(explainer: Explainer, outcome: Outcome) -> Iterator[Finding]:
    for file, parse in outcome.parses.items():
        name = explainer.name(f"dags/{file}")
        for warning in parse.warnings:
            words = first_lines(re.sub(r" category=\w+$", "", warning))
            yield Finding("parse-warning", f"Airflow warns about {name}", "", words, (Place(name),), level="warning")
