from hypothesis import given
from hypothesis import strategies as st

from daglings.notebook.rendering import render
from daglings.views.scene_data import Bar, Graph, Node, Scene
from daglings.views.timeline import MOST_ROWS, Timeline

START = "2026-03-01T00:00:00+00:00"
BARS = st.lists(
    st.builds(
        lambda lane, start, length, state: Bar(lane, start, start + length, state, slots=1),
        st.sampled_from("ab"),
        st.integers(0, 500),
        st.integers(0, 50),
        st.sampled_from(["success", "failed", "running"]),
    ),
    min_size=1,
    max_size=120,
)


@given(BARS)
def test_no_lane_and_no_failure_is_lost(bars):
    rows = Timeline(bars, START).rows()
    assert len(rows) <= MOST_ROWS
    assert {row.lane for row in rows} - {""} == {bar.lane for bar in bars}
    drawn = {shape.state for row in rows for shape in row.shapes}
    assert ("failed" in drawn) == any(bar.state == "failed" for bar in bars)


@given(BARS)
def test_the_peak_of_slots_is_exact(bars):
    peak = max(sum(other.start <= bar.start < max(other.end, other.start + 0.5) for other in bars) for bar in bars)
    assert max(used for _, used in Timeline(bars, START).slots()) == peak


def test_a_month_of_hourly_runs_takes_one_row_and_shows_its_one_failure():
    bars = [Bar("runs", hour * 3600, hour * 3600 + 3, "failed" if hour == 400 else "success") for hour in range(744)]
    (row,) = Timeline(bars, START).rows()
    assert [shape.state for shape in row.shapes] == ["success", "failed", "success"]


def test_the_notebook_tells_a_stand_in_from_a_task_that_ran():
    def drawn(scripted):
        node, bar = Node("t", "success", [], scripted), Bar("t", 0, 5, "success", 1, scripted)
        return render("scene.html", scene=Scene([Graph("d", "", [node])], timeline=[bar], started=START))

    assert (drawn(True).count("dg-scripted"), "stand-in: success" in drawn(True)) == (2, True)
    assert "stand-in" not in drawn(False)
