from hypothesis import given
from hypothesis import strategies as st

from portal.logic.audit.chart import stacked_bars


@given(st.lists(st.dictionaries(st.sampled_from("abcdef"), st.integers(0, 10**8)), max_size=5))
def test_every_count_is_drawn_inside_the_chart(columns):
    chart = stacked_bars(dict(enumerate(columns)), "abcdef")
    assert chart["ticks"][-1] == 0 and 2 <= len(chart["ticks"]) <= 5
    for column, bar in zip(columns, chart["bars"], strict=True):
        assert sum(column.values()) <= chart["ticks"][0]
        assert [name for name, _, _ in bar["segments"]] == sorted(filter(column.get, column))
        assert all(height > 0.9 and 0 <= y <= 100.02 - height for _, y, height in bar["segments"])


def test_heights_are_in_proportion():
    chart = stacked_bars({"first": {"a": 10, "b": 20}, "second": {"a": 40}}, "ab")
    assert chart["ticks"] == [40, 30, 20, 10, 0]
    assert chart["bars"][0]["segments"] == [("a", 75, 25), ("b", 25, 50)]
