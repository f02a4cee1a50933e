"""Airflow's public REST API, served by the run itself over the sockets that a guest hands in."""

import io
import json
import os
import selectors
import socket
from contextlib import redirect_stdout
from functools import cache, partial
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import h11
import httpx2
from airflow.api_fastapi.app import create_app
from airflow.dag_processing.collection import update_dag_parsing_results_in_db
from airflow.sdk import DAG, BaseOperator
from airflow.sdk.importers import DagSourceCode
from airflow.serialization.serialized_objects import LazyDeserializedDAG
from airflow.utils.session import create_session
from fastapi import FastAPI

from daglings.isolation import limits
from daglings.runtime.engine import api, patches
from daglings.runtime.outcome import Process, RestCall
from daglings.runtime.scenario import PastRun, Scenario
from daglings.runtime.seed import BUNDLE

_USERS = "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS"
_PASSWORDS = "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"


@cache
def app() -> FastAPI:
    """Takes over a second, so it is built only once a scenario asks for it."""
    import requests  # noqa: F401  The usual client, so that no task has to import it.

    with (
        TemporaryDirectory() as folder,
        patch.dict(os.environ, {_PASSWORDS: f"{folder}/passwords"}),
        redirect_stdout(io.StringIO()),
    ):
        built = create_app("core")
    with patches.SCHEDULER.applied(), api.serving():  # Routes are compiled on first use.
        api.call(built, httpx2.Request("GET", "http://localhost/api/v2/version"))
    return built


def open_service(scenario: Scenario, private: Path) -> None:
    login = scenario.rest_login
    passwords = private / "passwords.json"
    passwords.write_text(json.dumps({login["login"]: login["password"]}))
    users = scenario.environment.get(_USERS, f"{login['login']}:admin")
    os.environ.update({_USERS: users, _PASSWORDS: str(passwords)})
    _describe_past_dags(scenario.history)


def _describe_past_dags(history: list[PastRun]) -> None:
    """The API denies that a DAG exists unless its structure is stored. These stay paused."""
    dags = []
    for dag_id in dict.fromkeys(run.dag_id for run in history):
        with DAG(dag_id) as dag:
            for task_id in dict.fromkeys(task for run in history if run.dag_id == dag_id for task in run.tasks):
                BaseOperator(task_id=task_id)
        dag.relative_fileloc = f"{dag_id}.past"
        dags.append(LazyDeserializedDAG.from_dag(dag))
    sources = {dag.dag_id: DagSourceCode("# A DAG of the past.", "python") for dag in dags}  # Else it reads this file.
    with create_session() as session:
        update_dag_parsing_results_in_db(BUNDLE, None, dags, {}, 0, set(), session, dag_source_codes=sources)


class Server:
    """Answers one guest from its supervisor's event loop, and notes each call in its record."""

    def __init__(self, door: socket.socket, selector: selectors.BaseSelector, record: Process, most_calls: int) -> None:
        self._most_calls = most_calls
        self._selector = selector
        self._record = record
        self._sockets = {door}
        selector.register(door, selectors.EVENT_READ, (self._accept, self._forget))

    def close(self) -> None:
        for each in list(self._sockets):
            self._forget(each)
            each.close()

    def _forget(self, source: socket.socket) -> None:
        self._selector.unregister(source)
        self._sockets.remove(source)

    def _accept(self, door: socket.socket) -> bool:
        knock, descriptors, _, _ = socket.recv_fds(door, 1, 1)
        for descriptor in descriptors:
            connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, descriptor)
            if len(self._sockets) > limits.REST_CONNECTIONS:
                connection.close()
                continue
            self._sockets.add(connection)
            serve = partial(self._serve, h11.Connection(h11.SERVER), [])
            self._selector.register(connection, selectors.EVENT_READ, (serve, self._forget))
        return bool(knock)

    def _serve(self, http: h11.Connection, parts: list[h11.Request | h11.Data], connection: socket.socket) -> bool:
        """Says whether the connection stays open."""
        try:
            http.receive_data(connection.recv(65536))
            while (event := http.next_event()) is not h11.NEED_DATA:
                if isinstance(event, h11.Request | h11.Data):
                    parts.append(event)
                elif isinstance(event, h11.EndOfMessage):
                    connection.sendall(b"".join(http.send(each) or b"" for each in self._answer(parts)))
                    parts.clear()
                    http.start_next_cycle()
                else:
                    return False
        except (h11.ProtocolError, httpx2.InvalidURL, UnicodeError, OSError):
            return False
        return len(_body(parts)) <= limits.REST_BODY_BYTES

    def _answer(self, parts: list[h11.Request | h11.Data]) -> list[h11.Event]:
        head = parts[0]
        assert isinstance(head, h11.Request)
        method, target = head.method.decode(), head.target.decode()
        url = httpx2.URL("http://localhost", raw_path=head.target)
        headers = [header for header in head.headers if header[0] != b"accept-encoding"]  # Nothing is worth packing.
        response = api.call(app(), httpx2.Request(method, url, headers=headers, content=_body(parts)))
        status = HTTPStatus(response.status_code)
        content = b"" if method == "HEAD" else response.content
        self._record.rest_calls.append(RestCall(method, target, status, response.text[:400] if status >= 400 else ""))
        if len(self._record.rest_calls) > self._most_calls:
            self._record.limit = "calls"
        return [
            h11.Response(status_code=status, reason=status.phrase, headers=response.headers.raw),
            h11.Data(content),
            h11.EndOfMessage(),
        ]


def _body(parts: list[h11.Request | h11.Data]) -> bytes:
    return b"".join(part.data for part in parts if isinstance(part, h11.Data))
