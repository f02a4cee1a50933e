import multiprocessing
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest
import time_machine
from airflow import settings
from lab.dag_files import deploy
from lab.installation import configured, database_options, must, replace_database
from lab.scheduling import schedule
from sqlalchemy import event, exc, text

UNLIMITED = 50
SHORT_WAIT = 0.02


@dataclass
class Traffic:
    opened: int = 0
    closed: int = 0

    @property
    def still_open(self):
        return self.opened - self.closed


@contextmanager
def pool(**options):
    """Airflow's engine with these options, counting the connections that it opens and closes."""
    traffic = Traffic()
    with database_options(engine_args=f'{{"pool_timeout": {SHORT_WAIT}}}', **options):
        event.listen(settings.engine, "connect", lambda *_: setattr(traffic, "opened", traffic.opened + 1))
        event.listen(settings.engine, "close", lambda *_: setattr(traffic, "closed", traffic.closed + 1))
        yield traffic


@contextmanager
def borrowing(wanted):
    """Hold up to `wanted` connections at once, and yield how many the pool gave."""
    with ExitStack() as held:
        for count in range(wanted):
            try:
                held.enter_context(settings.engine.connect())
            except exc.TimeoutError:
                wanted = count
                break
        yield wanted


def borrow(wanted):
    with borrowing(wanted) as given:
        return given


@pytest.mark.proves("pool-tuning", "size-ten")
def test_size_ten(settle):
    deploy('with DAG("wide"): [step(f"t{n}") for n in range(12)]', trigger=True)
    with pool(pool_size=10) as traffic:
        at_start = settings.engine.pool.checkedin()
        cap = borrow(UNLIMITED)
        kept = traffic.still_open
        running = len(schedule())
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
    assert settings.engine.pool.timeout() == 30
    with pool() as traffic, borrowing(15) as held:
        assert held == 15
        started = time.monotonic()
        served = borrow(1) == 1
        waited = time.monotonic() - started >= SHORT_WAIT
        settle(
            {
                "It waits": not served and waited,
                "at once": not served and not waited,
                "sixteenth": served and traffic.still_open == 16,
                "takes over": served and traffic.still_open == 15,
            }
        )


@pytest.mark.proves("pool-tuning", "three-processes")
def test_three_processes(settle):
    fork = multiprocessing.get_context("fork")
    all_holding, counts = fork.Barrier(3), fork.Queue()

    def hold_all():
        with borrowing(UNLIMITED) as given:
            all_holding.wait(timeout=60)
            counts.put(given)

    with pool(pool_size=5, max_overflow=10):
        processes = [fork.Process(target=hold_all) for _ in range(3)]
        for process in processes:
            process.start()
        total = sum(counts.get(timeout=60) for _ in processes)
        for process in processes:
            process.join()
    settle({str(number): total == number for number in (5, 15, 25, 45)})


@pytest.mark.proves("pool-tuning", "steady-load")
def test_steady_load(settle):
    def fits(size, overflow):
        with pool(pool_size=size, max_overflow=overflow) as traffic:
            served = all(borrow(12) == 12 for _ in range(3))
            return served and traffic.opened == 12 and 4 * borrow(UNLIMITED) <= 60

    pairs = [(2, 13), (12, 10), (12, 3), (10, 0), (0, 15)]
    settle({f"Size {size}, overflow {overflow}": fits(size, overflow) for size, overflow in pairs})


@pytest.mark.proves("pool-tuning", "bursty-load")
def test_bursty_load(settle):
    def fits(size, overflow):
        with pool(pool_size=size, max_overflow=overflow) as traffic:
            return borrow(15) == 15 and 4 * traffic.still_open <= 12 and 4 * borrow(UNLIMITED) <= 60

    pairs = [(3, 12), (15, 0), (2, 10), (3, 15)]
    settle({f"Size {size}, overflow {overflow}": fits(size, overflow) for size, overflow in pairs})


@pytest.mark.proves("pool-tuning", "no-pooling")
def test_no_pooling(settle):
    def keeps_nothing(option, value):
        closed = []
        with database_options(**{option: value}):
            event.listen(settings.engine, "close", lambda *_: closed.append(option))
            return borrow(3) == len(closed)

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
    with time_machine.travel(0, tick=False) as clock:
        with pool() as traffic, settings.engine.begin() as connection:
            clock.shift(1801)
            connection.execute(text("SELECT 1"))
            closed_in_use = traffic.closed > 0
        with pool() as traffic:
            for _ in range(3):
                borrow(1)
                clock.shift(601)
            closed_while_idle = traffic.closed > 0
            borrow(1)
            replaced = (traffic.opened, traffic.closed) == (2, 1)
    settle(
        {
            "mid-transaction": closed_in_use,
            "next time": replaced and not closed_while_idle,
            "idle": closed_while_idle,
            "used often": not replaced,
        }
    )


@pytest.mark.proves("pool-tuning", "protect-warehouse")
def test_protect_warehouse(settle):
    def protects(dag_arguments="", task_arguments=""):
        replace_database()
        must("pools set warehouse 4 Warehouse")
        source = f"""
            for name in ("sales", "stock"):
                with DAG(name, {dag_arguments}):
                    [step(f"query{{n}}", {task_arguments}) for n in range(3)]
                    step("other")
            """
        deploy(source, trigger=True)
        sent = schedule()
        return sum(name.startswith("query") for name in sent) <= 4 and sent.count("other") == 2 and len(sent) > 4

    with database_options(pool_size=4, max_overflow=0):
        by_connection_pool = protects()
    with configured(core={"parallelism": 4}):
        by_parallelism = protects()
    settle(
        {
            "sql_alchemy_pool_size": by_connection_pool,
            "task pool": protects(task_arguments='pool="warehouse"'),
            "max_active_tasks": protects(dag_arguments="max_active_tasks=4"),
            "parallelism": by_parallelism,
        }
    )
