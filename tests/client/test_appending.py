from hypothesis import given, settings
from hypothesis import strategies as st

from threadwire.client import Discarded, Reply, Text
from threadwire.client.appending import AppendOnlyText

attempts = st.lists(st.lists(st.text("ab", min_size=1, max_size=3), max_size=4), min_size=1, max_size=4)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(attempts)
def test_what_follows_the_last_marker_is_the_text_that_stands(attempts):
    appending, printed, reply = AppendOnlyText("|"), "", None
    for pieces in attempts:
        if reply:
            printed += appending.add(Discarded(reply))
        reply = Reply("id")
        printed += "".join(appending.add(Text(piece, reply)) for piece in pieces)
    printed += appending.finish()

    texts = ["".join(pieces) for pieces in attempts]
    assert printed.rpartition("|")[2] == texts[-1]
    if all(texts[-1].startswith(text) for text in texts):
        assert "|" not in printed
