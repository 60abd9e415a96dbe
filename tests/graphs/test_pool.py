"""Whatever a graph keeps comes back the same, and nothing else can be made to."""

import datetime
import itertools

import ormsgpack
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.serde.jsonplus import EXT_CONSTRUCTOR_SINGLE_ARG
from langgraph.types import Send

from workers.langgraph.pool import Parts, Pool
from workers.langgraph.serde import load

texts = st.sampled_from(["", "a", "long " * 40])
messages = st.builds(HumanMessage, texts, id=st.sampled_from([None, "1", "2"])) | st.builds(AIMessage, texts)
leaves = st.none() | st.booleans() | st.integers(-9, 9) | texts | st.binary() | st.just(datetime.date(2020, 1, 1))
values = st.recursive(
    leaves | messages | st.lists(st.integers(0, 999), min_size=60) | st.just(dict.fromkeys(map(str, range(50)), "x")),
    lambda inner: (
        st.lists(inner, max_size=5)
        | st.dictionaries(texts | st.integers(0, 3), inner, max_size=3)
        | st.lists(st.builds(Send, texts, inner), max_size=2)
    ),
)


class Fields(dict):
    write = dict.__setitem__

    async def read(self, fields):
        return [self.get(field) for field in fields]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(values, max_size=4))
async def test_values_come_back_as_they_were_packed(history):
    records = Fields()
    writer = Pool(records, Parts(), None)
    packed = [writer.pack(value) for value in history]

    for pool, (tree, value) in itertools.product(
        [writer, Pool(records, Parts(), None)], zip(packed, history, strict=True)
    ):
        assert await pool.unpack(tree) == value


def test_a_record_cannot_name_a_function_to_call(tmp_path):
    call = ormsgpack.Ext(EXT_CONSTRUCTOR_SINGLE_ARG, ormsgpack.packb(["os", "mkdir", str(tmp_path / "made")]))

    load(ormsgpack.packb([call]))

    assert not (tmp_path / "made").exists()
