"""Learner code reaches Airflow's real REST API, in scenarios that ask for it, and nothing else."""

import select
import socket
from datetime import UTC, datetime, timedelta

import pytest

from daglings.diagnosis.explainer import Explainer
from daglings.diagnosis.rest_errors import rest_error
from daglings.isolation import limits, service
from daglings.runtime import client
from daglings.runtime.client import Playing
from daglings.runtime.scenario import PastRun, Probe, Query, Scenario

HISTORY = [
    PastRun("sales", datetime(2025, 1, day, tzinfo=UTC), {"load": state}, state)
    for day, state in ((1, "success"), (2, "running"))
]
TOO_LARGE = 2 * limits.REST_BODY_BYTES
START = """
import asyncio, json, socket, urllib.request, httpx, requests
from airflow.sdk import BaseHook
api = BaseHook.get_connection("api")
login = {"username": api.login, "password": api.password}
def signed_in():
    session = requests.Session()
    token = session.post(f"{api.host}/auth/token", json=login).json()["access_token"]
    session.headers["Authorization"] = f"Bearer {token}"
    return session
"""
CLIENTS = {
    "requests": 'result = requests.post(f"{api.host}/auth/token", json=login, timeout=60).json()',
    "httpx": 'result = httpx.post(f"{api.host}/auth/token", json=login, timeout=60).json()',
    "httpx, async": (
        'result = asyncio.run(httpx.AsyncClient(timeout=60).post(f"{api.host}/auth/token", json=login)).json()'
    ),
    "urllib": (
        "result = json.load(urllib.request.urlopen(urllib.request.Request("
        'f"{api.host}/auth/token", json.dumps(login).encode(), {"Content-Type": "application/json"})))'
    ),
}


def play(code, **fields):
    fields = {"rest_connection": "api", "history": HISTORY, **fields}
    return Playing(Scenario(duration=timedelta(0), actions=[Probe("probe", START + code)], **fields)).outcome


def result(code, **fields):
    probe = play(code, **fields).probes["probe"]
    assert not probe.error
    return probe.result


@pytest.mark.parametrize("library", CLIENTS)
def test_ordinary_clients_get_a_token(library):
    elsewhere = {"api": {"host": "http://airflow.test:9090", "login": "robot", "password": "other"}}
    assert result(CLIENTS[library], connections=elsewhere)["access_token"].count(".") == 2


def test_a_wrong_password_or_token_is_refused():
    code = """result = [
        requests.post(f"{api.host}/auth/token", json=login | {"password": "guess"}).status_code,
        requests.get(f"{api.host}/api/v2/dags").status_code,
        requests.get(f"{api.host}/api/v2/dags", headers={"Authorization": "Bearer made.up.token"}).status_code,
    ]"""
    assert result(code) == [401, 401, 403]


def test_the_api_works_on_the_scenarios_database():
    code = """
session = signed_in()
for dag in session.get(f"{api.host}/api/v2/dags").json()["dags"]:
    runs = f"{api.host}/api/v2/dags/{dag['dag_id']}/dagRuns"
    for run in session.get(runs).json()["dag_runs"]:
        session.delete(f"{runs}/{run['dag_run_id']}")"""
    outcome = play(code, queries={"left": Query("SELECT state FROM task_instance")})
    calls = outcome.probes["probe"].rest_calls
    assert [call.status for call in calls] == [201, 200, 200, 204, 409]
    assert "running" in calls[-1].refusal
    assert outcome.rows["left"] == [["running"]]


def test_threads_are_served_side_by_side():
    code = """
from concurrent.futures import ThreadPoolExecutor
result = list(ThreadPoolExecutor(4).map(lambda _: requests.get(f"{api.host}/api/v2/version").status_code, range(12)))"""
    assert result(code) == [200] * 12


@pytest.mark.parametrize(
    "sent",
    [
        "b'not http\\r\\n\\r\\n'",
        "b'GET nowhere HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n'",
        f"b'POST / HTTP/1.1\\r\\nHost: x\\r\\nContent-Length: 9999999\\r\\n\\r\\n' + bytes({TOO_LARGE})",
    ],
    ids=["not HTTP", "no path", "too large"],
)
def test_a_bad_request_ends_only_its_own_connection(sent):
    code = f"""
from contextlib import suppress
with socket.create_connection(("localhost", 8080)) as raw, suppress(ConnectionError):
    raw.sendall({sent})
    assert raw.recv(100) == b""
result = requests.get(api.host + "/api/v2/version").status_code"""
    assert result(code) == 200


def test_a_date_without_a_time_zone_gets_its_cause():
    code = 'signed_in().get(f"{api.host}/api/v2/dags/~/dagRuns", params={"run_after_lt": "2025-01-02T00:00:00"})'
    assert "without a time zone" in rest_error(Explainer(Scenario(), {}), play(code).probes["probe"]).message


def test_endless_calls_are_cut_short():
    assert play('while True: requests.get(f"{api.host}/api/v2/version")').limit == "calls"


def test_without_the_service_its_address_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as server:
        connections = {"api": {"conn_type": "http", "host": f"http://127.0.0.1:{server.getsockname()[1]}"}}
        probe = play(CLIENTS["requests"], rest_connection=None, connections=connections).probes["probe"]
        assert "Operation not permitted" in probe.error.text
        assert not select.select([server], [], [], 0)[0]


def test_a_real_server_on_the_apis_port_hears_nothing():
    with socket.create_server(("127.0.0.1", 0)) as server:
        connections = {"api": {"host": f"http://127.0.0.1:{server.getsockname()[1]}"}}
        assert "access_token" in result(CLIENTS["requests"], connections=connections)
        assert not select.select([server], [], [], 0)[0]


@pytest.mark.parametrize("module", ["socket", "_socket"])
@pytest.mark.parametrize(
    ("family", "kind", "host"),
    [
        ("AF_INET", "SOCK_STREAM", "127.0.0.1"),
        ("AF_INET", "SOCK_STREAM", "127.0.0.2"),
        ("AF_INET", "SOCK_DGRAM", "127.0.0.1"),
        ("AF_UNIX", "SOCK_STREAM", None),
    ],
)
def test_other_addresses_stay_refused(module, family, kind, host, tmp_path):
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as server:
        server.bind((host, 0) if host else str(tmp_path / "s"))
        if kind == "SOCK_STREAM":
            server.listen()
        address = server.getsockname()
        same_port = {"api": {"host": f"http://localhost:{address[1]}"}} if host == "127.0.0.2" else {}
        code = f"import {module} as s\nraw = s.socket(s.{family}, s.{kind})\nraw.connect({address!r})\nraw.send(b'hi')"
        assert play(code, connections=same_port).probes["probe"].error.type == "PermissionError"
        assert not select.select([server], [], [], 0)[0]


UNCONFINED = """
from daglings.isolation import files
from daglings.isolation import syscalls
files.landlock_abi = lambda: 0
syscalls.filters = dict
import daglings.runtime.engine.__main__
"""


def test_the_service_needs_no_help_from_the_kernel(monkeypatch, tmp_path):
    """A warm process that finds neither Landlock nor seccomp."""
    (tmp_path / "unconfined.py").write_text(UNCONFINED)
    clean = service._clean_environment()
    monkeypatch.setattr(service, "_clean_environment", lambda: clean | {"PYTHONPATH": str(tmp_path)})
    monkeypatch.setattr(client, "AIRFLOW", service.Service("unconfined", "unconfined"))
    try:
        assert result(f"result = open({str(tmp_path / 'unconfined.py')!r}).read()") == UNCONFINED
        assert "access_token" in result(CLIENTS["requests"])
        with socket.create_server(("127.0.0.1", 0)) as server:
            probe = play(f"socket.create_connection({server.getsockname()!r})").probes["probe"]
            assert probe.error.type == "PermissionError"
    finally:
        client.AIRFLOW.stop()
