import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hashmesh_store.ids import Ids, distinct
from hashmesh_store.pages import paged
from hashmesh_store.sequences import Sequences
from hashmesh_store.texts import pack, unpack

TEXTS = st.lists(st.text("a\0é", max_size=3), max_size=40)


@settings(deadline=None, max_examples=60, derandomize=True)
@given(st.lists(st.tuples(TEXTS, TEXTS), max_size=6))
def test_ids_find_the_last_row_of_each_text(steps):
    ids, rows = Ids(), []
    for added, asked in steps:
        ids.append(pack(added))
        rows += added
        last = {text: row for row, text in enumerate(rows)}
        assert ids.last_rows(pack(asked)).tolist() == [last.get(text, -1) for text in asked]
    assert ids.take(np.arange(len(rows))) == rows


@settings(deadline=None, max_examples=60, derandomize=True)
@given(TEXTS)
def test_distinct_texts_give_back_all(texts):
    packed, index = distinct(pack(texts))
    assert sorted(unpack(packed)) == sorted(set(texts))
    assert [unpack(packed)[place] for place in index] == texts


@settings(deadline=None, max_examples=60, derandomize=True)
@given(st.lists(st.lists(st.sampled_from([1, 1, 2, 2**40]), max_size=8), max_size=5))
def test_sequences_are_kept_through_any_jumps(batches):
    sequences, numbers = Sequences(), np.cumsum([step for steps in batches for step in steps], dtype=int) - 1
    for some in np.split(numbers, np.cumsum([len(steps) for steps in batches], dtype=int)):
        sequences.append(some)
    assert sequences.take(np.arange(len(numbers))[::-1]).tolist() == numbers[::-1].tolist()


def test_pages_hold_every_item_once_whatever_its_size():
    columns = [str(row) for row in range(500)], ["[]"] * 500, ["é" * (row**3 % 9000) for row in range(500)]
    pages = list(paged(3 * np.arange(500), *map(pack, columns)))
    assert np.concatenate([page.sequences for page in pages]).tolist() == list(range(0, 1500, 3))
    assert len(pages) > 100
    for page in pages:
        assert page.first == page.sequences[0]
        for packed, column in zip(page[2:], columns, strict=True):
            assert unpack(packed) == [column[number // 3] for number in page.sequences]
