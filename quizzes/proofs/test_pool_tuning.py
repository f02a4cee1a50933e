from pathlib import Path
from textwrap import dedent

import pytest
from scenarios import (
    HELD,
    dag_file,
    play,
    probe,
    started,
)

from daglings.runtime.scenario import (
    Trigger,
)


def measure(code):
    """The `result` of code that uses `Pool`. Its waits are on the virtual clock."""
    files = {"config/connection_pool.py": Path(__file__).with_name("connection_pool.py").read_text(encoding="utf-8")}
    return probe("import time\nfrom connection_pool import Pool\n" + dedent(code), files=files)


def tasks_sent(installation, *commands, **options):
    """By a plain scheduler, since the runtime's has built its engine before any scenario begins."""
    environment = {f"AIRFLOW__DATABASE__SQL_ALCHEMY_{name.upper()}": str(value) for name, value in options.items()}
    return installation.schedule("dags reserialize", *commands, **environment)[-1]


@pytest.mark.proves("pool-tuning", "size-ten")
def test_size_ten(settle, install):
    at_start, cap, kept = measure("""
        pool = Pool(pool_size=10)
        result = pool.engine.pool.checkedin(), pool.borrow(), pool.still_open
    """)
    installation = install(dag_file('with DAG("wide"): [step(f"t{n}") for n in range(12)]'))
    running = tasks_sent(installation, "dags unpause wide", "dags trigger wide", pool_size=10)
    settle(
        {
            "never has more": cap <= 10,
            "can open 20": (kept, cap) == (10, 20),
            "as soon as": at_start == 10,
            "10 tasks": running <= 10,
        }
    )


@pytest.mark.proves("pool-tuning", "all-in-use")
def test_all_in_use(settle):
    held, served, waited, still_open = measure("""
        pool = Pool()
        with pool.borrowing(15) as held:
            start = time.monotonic()
            result = held, pool.borrow(1) == 1, time.monotonic() - start, pool.still_open
    """)
    assert held == 15
    settle(
        {
            "It waits": not served and round(waited) == 30,
            "at once": not served and waited < 1,
            "newly opened": served and still_open == 16,
            "takes over": served and still_open == 15,
        }
    )


@pytest.mark.proves("pool-tuning", "three-processes")
def test_three_processes(settle):
    total = measure("""
        import os
        from airflow import settings

        def asynchronous_options():
            # On SQLite that engine takes no size, so this is what Airflow asks for on PostgreSQL.
            asked, create = {}, settings.create_async_metadata_engine
            settings.SQL_ALCHEMY_CONN_ASYNC = "postgresql+asyncpg://db/airflow"
            settings.create_async_metadata_engine = lambda url, connect_args, engine_args: (
                asked.update(engine_args) or create("sqlite+aiosqlite://", connect_args={}, engine_args={})
            )
            settings._configure_async_session()
            settings.create_async_metadata_engine = create
            return {name: asked[name] for name in ("pool_size", "max_overflow")}

        def hold_in(processes):
            # Each process holds all that it can get while it forks the next, which starts Airflow's engines anew.
            at_once = '{"pool_timeout": 0}'
            ordinary = Pool(pool_size=4, max_overflow=6, engine_args=at_once)
            asynchronous = Pool(**asynchronous_options(), engine_args=at_once)
            with ordinary.borrowing() as some, asynchronous.borrowing() as more:
                if processes == 1:
                    return some + more
                if child := os.fork():
                    return some + more + os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
                os._exit(hold_in(processes - 1))

        result = hold_in(3)
    """)
    settle({str(number): total == number for number in (10, 24, 30, 60)})


@pytest.mark.proves("pool-tuning", "steady-load")
def test_steady_load(settle):
    def fits(size, overflow):
        served, opened, cap = measure(f"""
            pool = Pool(pool_size={size}, max_overflow={overflow})
            result = [pool.borrow(12) for _ in range(3)], pool.opened, pool.borrow()
        """)
        return served == [12] * 3 and opened == 12 and 4 * cap <= 60

    pairs = [(2, 13), (12, 10), (12, 3), (10, 0), (0, 15)]
    settle({f"Size {size}, overflow {overflow}": fits(size, overflow) for size, overflow in pairs})


@pytest.mark.proves("pool-tuning", "bursty-load")
def test_bursty_load(settle):
    def fits(size, overflow):
        served, kept, cap = measure(f"""
            pool = Pool(pool_size={size}, max_overflow={overflow})
            result = pool.borrow(15), pool.still_open, pool.borrow()
        """)
        return served == 15 and 4 * kept <= 12 and 4 * cap <= 60

    pairs = [(3, 12), (15, 0), (2, 10), (3, 15)]
    settle({f"Size {size}, overflow {overflow}": fits(size, overflow) for size, overflow in pairs})


@pytest.mark.proves("pool-tuning", "no-pooling")
def test_no_pooling(settle):
    def keeps_nothing(option, value):
        return measure(f"pool = Pool({option}={value}); result = pool.borrow(3) == pool.closed")

    choices = [
        ("pool_size", 0),
        ("pool_size", 1),
        ("max_overflow", 0),
        ("pool_enabled", False),
        ("pool_pre_ping", False),
    ]
    settle({f"{option} = {value}": keeps_nothing(option, value) for option, value in choices})


@pytest.mark.proves("pool-tuning", "recycling")
def test_recycling(settle):
    closed_in_use = measure("""
        pool = Pool()
        with pool.engine.begin() as connection:
            time.sleep(1801)
            connection.exec_driver_sql("SELECT 1")
            result = pool.closed > 0
    """)
    closed_while_idle, replaced = measure("""
        pool = Pool()
        for _ in range(3):
            pool.borrow(1)
            time.sleep(601)
        closed_while_idle = pool.closed > 0
        pool.borrow(1)
        result = closed_while_idle, (pool.opened, pool.closed) == (2, 1)
    """)
    settle(
        {
            "mid-transaction": closed_in_use,
            "next time": replaced and not closed_while_idle,
            "idle": closed_while_idle,
            "used often": not replaced,
        }
    )


@pytest.mark.proves("pool-tuning", "protect-warehouse")
def test_protect_warehouse(settle, install):
    def source(dag_arguments="", task_arguments=""):
        return f"""
            for name in ("sales", "stock"):
                with DAG(name, {dag_arguments}):
                    [step(f"query{{n}}", {task_arguments}) for n in range(3)]
                    step("other")
            """

    def protects(sent):
        return sum(name.startswith("query") for name in sent) <= 4 and sent.count("other") == 2 and len(sent) > 4

    def sent(source, **fields):
        return started(play(source, Trigger("sales"), Trigger("stock"), pools={"warehouse": 4}, scripts=HELD, **fields))

    installation = install(dag_file(source()))
    commands = [f"dags {verb} {name}" for verb in ("unpause", "trigger") for name in ("sales", "stock")]
    assert tasks_sent(installation, *commands, pool_size=4, max_overflow=0)
    queued = installation.column("SELECT task_id FROM task_instance WHERE state = 'queued'")
    settle(
        {
            "sql_alchemy_pool_size": protects(queued),
            "task pool": protects(sent(source(task_arguments='pool="warehouse"'))),
            "max_active_tasks": protects(sent(source(dag_arguments="max_active_tasks=4"))),
            "parallelism": protects(sent(source(), parallelism=4)),
        }
    )
