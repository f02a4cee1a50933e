"""Says why Airflow's REST API turned a request down, or why it was never reached."""

import re
from urllib.parse import unquote

from daglings.diagnosis.explainer import Explainer
from daglings.diagnosis.finding import Finding
from daglings.diagnosis.known import Known, recognise
from daglings.runtime.outcome import Process

UNREACHABLE = r"Operation not permitted|name resolution|Name or service not known"

# Each pattern is over "status METHOD target answer". The first match counts.
KNOWN = [
    Known("api-v1", r"^\d+ \w+ /api/v1", "`/api/v1` is from Airflow 2. Use `/api/v2`."),
    Known("login", r"^401 POST /auth/token", "The username or the password is not the one in the connection."),
    Known(
        "login", r"^4\d\d POST /auth/token", "Send `username` and `password` as JSON, with `json=`.", no_code="json="
    ),
    Known("login", r"^4\d\d POST /auth/token", "The JSON needs the keys `username` and `password`."),
    Known(
        "token-address",
        r"^\d+ \w+ \S*/auth/token",
        "The token comes from a `POST` to `/auth/token`, with no `/api/v2` before it.",
    ),
    Known(
        "no-token",
        r"^40[13]",
        "Send the `access_token` from `/auth/token` in the header `Authorization`, after `Bearer` and a space.",
        no_code=r"(?s)^(?=.*access_token)(?=.*Authorization)(?=.*Bearer )",
    ),
    Known("no-token", r"^40[13]", "This request had no valid token in its header `Authorization`."),
    Known(
        "bare-plus", r"^422 \w+ \S*=[^&\s]*\+", "In a query, a bare `+` means a space. Let `params=` build the query."
    ),
    Known(
        "joined-values",
        r"^422 \w+ \S*[?&](\w+)=[^&\s]*(?:,|%2C)",
        r"The API does not split `\1` at a comma. Give it more than once, as a list in `params=` does.",
    ),
    Known(
        "naive-date",
        r"^500 GET \S*_[lg]te?=(?![^&\s]*(%2B|Z))",
        "The API fails on a date without a time zone. Use `datetime.now(timezone.utc)`, and its `isoformat()`.",
    ),
]


def rest_error(explainer: Explainer, process: Process) -> Finding | None:
    """The first refusal, unless the code went on to be served, and ended well."""
    calls, error = process.rest_calls, process.error
    refused = [call for call in calls if call.refusal]
    if refused and (error or calls[-1].refusal):
        call = refused[0]
        evidence = f"{call.status} {call.method} {call.target} {call.refusal}"
        _, advice = recognise(KNOWN, evidence, explainer.all_code(), in_exercise=True)
        request = f"{call.method} {(call.target.partition('?')[0] if advice else unquote(call.target))[:300]}"
        summary = f"The API answered {call.status} to `{request}`:"
        return Finding("api-refusal", summary, advice, call.refusal, topic=str(call.status))
    if error and re.search(UNREACHABLE, error.text):
        return Finding(
            "wrong-api-address",
            "Your task called an address where there is no API, and could not connect.",
            "The API is at the connection's `host`, which can change. Start every URL with that.",
        )
    return None
