import pytest

from daglings.checks.authoring import Blocked, Config, count, seen, shown

POOLS, BURST, BUDGET, STEADY, QUIET_BUDGET, IDLE_SECONDS, ENDLESS = 12, 16, 216, 8, 120, 600, 120
SIZE, OVERFLOW = "database.sql_alchemy_pool_size", "database.sql_alchemy_max_overflow"
RECYCLE, ENABLED = "database.sql_alchemy_pool_recycle", "database.sql_alchemy_pool_enabled"
PRE_PING, ENGINE_ARGS = "database.sql_alchemy_pool_pre_ping", "database.sql_alchemy_engine_args"

LOAD = f"""
import time
from contextlib import ExitStack, suppress
from sqlalchemy import event, exc

def new_pool():
    engine, opened, live = metadata_engine(conf), [], set()
    engine.pool._timeout = 0  # Having to wait counts as not being served.
    event.listen(engine, "connect", lambda raw, _: (opened.append(raw), live.add(raw)))
    event.listen(engine, "close", lambda raw, _: live.discard(raw))
    return engine, opened, live

def lend(engine, wanted):
    served = 0
    with ExitStack() as held, suppress(exc.TimeoutError):
        while served < wanted:
            held.enter_context(engine.connect()).exec_driver_sql("SELECT 1")
            served += 1
    return served

def survives_a_cut_after(seconds):
    engine, _, live = new_pool()
    lend(engine, 1)
    time.sleep(seconds)
    for raw in live:
        raw.close()
    with suppress(exc.DBAPIError):
        return lend(engine, 1) == 1
    return False

engine, opened, live = new_pool()
result = dict(most=lend(engine, {ENDLESS}), kept=len(live))
engine.dispose()

engine, opened, live = new_pool()
for half_second in range(120):
    lend(engine, {STEADY})
    time.sleep(0.5)
result.update(opened=len(opened), night=survives_a_cut_after({IDLE_SECONDS}), failover=survives_a_cut_after(1))

print("One pool lends at most {{most}} connections at once, and keeps {{kept}} afterwards.".format(**result))
print("A minute of steady load opens {{opened}}.".format(**result))
print("Survives a quiet night: {{night}}. Survives a failover: {{failover}}.".format(**result))
"""


@pytest.fixture(scope="module")
def config(submission):
    return Config(submission, [SIZE, OVERFLOW, RECYCLE, ENABLED, PRE_PING], LOAD)


@pytest.fixture(scope="module")
def pool(config):
    return config.measured()


def unread(config, *options):
    """A sentence about a line that was meant to set one of these, and does not."""
    for option in options:
        argument = option.removeprefix("database.sql_alchemy_")
        if argument in config.reading.written.get(ENGINE_ARGS, ""):
            return f" Airflow overwrites the `{argument}` in your {shown(ENGINE_ARGS)} with {shown(option)}."
    return config.ignored_for(*options)


@pytest.mark.step(1)
def test_fits_the_budget(config, pool):
    assert config[ENABLED], (
        f"With {shown(ENABLED)} off there is no pool, and so no limit: Airflow opens a connection for every query. "
        "Remove that line."
    )
    assert config[SIZE] > 0, (
        f"With a size of {config[SIZE]}, a pool keeps any number of connections, but the server allows {BUDGET}. "
        "Use a size from 1."
    )
    assert config[OVERFLOW] >= 0, (
        f"An overflow of {config[OVERFLOW]} means no limit at all, but the server allows {BUDGET} connections. "
        "Use an overflow from 0."
    )
    most = pool["most"] if pool["most"] < ENDLESS else config[SIZE] + config[OVERFLOW]
    assert most * POOLS <= BUDGET, (
        f"One pool opens up to {most} connections ({config[SIZE]} + {config[OVERFLOW]}), so the {POOLS} pools of your "
        f"6 processes can open {most * POOLS}. The server allows {BUDGET}."
        + (unread(config, SIZE, OVERFLOW) or " Lower the sum of size and overflow.")
    )


@pytest.mark.step(1)
def test_serves_the_burst(config, pool):
    assert pool["most"] >= BURST, (
        f"The burst needs {BURST} connections at once, but the pool lent {pool['most']} "
        f"({config[SIZE]} + {config[OVERFLOW]}), and the rest had to wait."
        + (unread(config, SIZE, OVERFLOW) or " Raise the sum of size and overflow.")
    )


def require_a_pool(config):
    if not (config[ENABLED] and config[SIZE] > 0):
        raise Blocked("This cannot be judged until there is a pool with a limit (step 1).")


@pytest.mark.step(2)
def test_steady_load_reuses_connections(config, pool):
    require_a_pool(config)
    if pool["most"] < STEADY:
        raise Blocked(f"This cannot be judged until the pool can lend {STEADY} connections at once (step 1).")
    assert pool["opened"] <= STEADY, (
        f"Expected a minute of steady load to open {STEADY} connections, but it opened {pool['opened']}."
        + seen(
            (
                config[SIZE] < STEADY,
                f"The pool keeps {count(config[SIZE], 'connection')}, and closes the others after each use."
                + (unread(config, SIZE) or " Move some of the overflow into the size."),
            ),
            (
                0 <= config[RECYCLE] < 60,
                f"Each is replaced once it is {count(config[RECYCLE], 'second')} old. Recycle them less often.",
            ),
        )
    )


@pytest.mark.step(2)
def test_gives_connections_back(config, pool):
    if config[SIZE] * POOLS > BUDGET:
        raise Blocked("This cannot be judged until the size fits the server's limit (step 1).")
    kept = pool["kept"] if pool["kept"] < ENDLESS else config[SIZE]
    assert kept * POOLS <= QUIET_BUDGET, (
        f"After the burst one pool keeps {kept} connections open, so {POOLS} pools keep "
        f"{kept * POOLS}. The limit for quiet times is {QUIET_BUDGET}. Move some of the size into the overflow."
    )


@pytest.mark.step(3, points=1)
def test_survives_a_quiet_night(config, pool):
    require_a_pool(config)
    assert pool["night"], (
        f"The server closed a connection after {IDLE_SECONDS} idle seconds. The pool lent it anyway, and the query "
        f"failed. {shown(RECYCLE)} is {config[RECYCLE]}, so it was not replaced in time, and with "
        f"{shown(PRE_PING)} off, nothing tested it.{unread(config, PRE_PING, RECYCLE)}"
    )


@pytest.mark.step(3)
def test_survives_a_failover(config, pool, remark):
    assert pool["failover"], (
        "A failover cut a connection that was 1 second old. The pool lent it anyway, and the query failed. "
        "Recycling goes by age, and cannot foresee that. Have the pool test each connection before it lends it."
        + unread(config, PRE_PING)
    )
    if ignored := list(map(shown, config.reading.ignored))[:4]:
        remark(f"The pool works, but Airflow never reads {', '.join(ignored)}. Such a line misleads the next reader.")
