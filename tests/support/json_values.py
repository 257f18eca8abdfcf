"""Hypothesis strategies for JSON that is easy to spoil on its way through a page."""

from hypothesis import strategies as st

from portal.base import jsontext

AWKWARD = ["\r\n", "\r", "\n", "\t", " ", "\x00", "\u202e", "\u200b", "\U000e0041", "⟦U+0041⟧", "⟦"]
NUMBERS = ["9007199254740993", "1.10", "1e400", "-0.0", "1.0", "0.1234567890123456789", "7" * 60]

texts = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=4), max_size=5).map("".join)
numbers = st.sampled_from(NUMBERS).map(jsontext.loads) | st.integers()
values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
