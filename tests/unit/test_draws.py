"""Whatever the seed, the edges are among the inputs."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from daglings.checks.draws import Draw

draws = st.integers().map(Draw)


@given(draws, st.integers(0, 7))
def test_numbers_differ_and_hold_their_edges(draw, more):
    numbers = draw.numbers(0, 9, more, edges=[5])
    assert {0, 5, 9} <= set(numbers) <= set(range(10)) and len(set(numbers)) == len(numbers) == 3 + more


@given(draws)
def test_texts_hold_what_breaks_sql_and_stripping(draw):
    texts = draw.texts(2)
    assert all(mark in "".join(texts) for mark in "'\"%?,李") and any(text != text.strip() for text in texts)
    assert len(set(texts)) == len(texts)


@given(draws)
def test_days_and_machines_are_of_the_kind_asked_for(draw):
    last = draw.day("winter", month_end=True)
    assert last.month in (12, 1, 2) and (last + timedelta(days=1)).day == 1
    assert 13 <= (draw.day() + draw.afternoon()).hour <= 22
    east, west = (ZoneInfo(draw.machine(side)["TZ"]) for side in ("east", "west"))
    for moment in (datetime(2026, 1, 1), datetime(2026, 7, 1)):
        assert west.utcoffset(moment) <= timedelta(hours=-5) and east.utcoffset(moment) >= timedelta(hours=5)
