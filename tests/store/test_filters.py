import json
import operator
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hashmesh_core.errors import InvalidInputError
from hashmesh_core.rowset import RowSet
from hashmesh_store.attributes import Attributes
from hashmesh_store.filters import Filter
from hashmesh_store.items import as_labels, as_metadata

ORDERED = st.sampled_from([0, 1, 1.0, -2.5, 2**53, 2**53 + 1, "", "1", "a", "b'; DROP TABLE items; --"])
VALUES = ORDERED | st.booleans() | st.none()
KEYS = st.sampled_from(["x", "$.y"])
RANGES = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
TESTS = (
    VALUES
    | st.lists(VALUES, max_size=3)
    | st.dictionaries(st.sampled_from(list(RANGES)), ORDERED, min_size=1)
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["x", "label", "eq", "in", "gt", "$ne"]), inner)
    ),
    max_leaves=8,
)


def kind(value):
    return float if type(value) is int else type(value)


def passes(value, test):
    if isinstance(test, dict):
        return all(kind(value) is kind(bound) and RANGES[name](value, bound) for name, bound in test.items())
    return any(
        kind(value) is kind(one) and value == one for one in (test if isinstance(test, list) else [test])
    )


def picked(where, rows, labels=None, attributes=None):
    texts, labels = as_metadata(rows), as_labels(labels or [None] * len(rows))
    return (
        (attributes or Attributes())
        .prepare(where, RowSet(len(rows)), labels, lambda first: texts[first:])()
        .rows
    )


@given(st.lists(st.dictionaries(KEYS, VALUES), min_size=1), st.dictionaries(KEYS, TESTS, min_size=1))
def test_filters_agree_with_plain_python_as_rows_arrive(rows, where):
    parsed, attributes = Filter.parse(json.loads(Filter.parse(where).json)), Attributes()
    for some in (rows[: len(rows) // 2], rows):
        expected = [
            at
            for at, row in enumerate(some)
            if all(passes(row.get(key), test) for key, test in where.items())
        ]
        assert picked(parsed, some, attributes=attributes).tolist() == expected


@given(JSON)
def test_any_json_is_a_filter_or_is_refused(where):
    parsed = None
    with suppress(InvalidInputError):
        parsed = Filter.parse(where)
    if parsed:
        assert Filter.parse(json.loads(parsed.json)).conditions == parsed.conditions
        assert set(picked(parsed, [{"x": 1}, {}])) <= {0, 1}


@pytest.mark.parametrize(
    ("wanted", "rows"),
    [("cat", [0, 1]), (["dog", 7], [1, 2]), ({"in": np.array([7.0])}, [2]), (None, [3]), ([], [])],
)
def test_labels(wanted, rows):
    assert (
        picked(Filter.parse({"label": wanted}), [{}] * 4, ["cat", ["cat", "dog"], 7, None]).tolist() == rows
    )


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"x": {"$gte": 1}}, r"unknown test '\$gte'"),
        ({"x": {"in": "abc"}}, "takes a list, not 'abc'"),
        ({"x": {"gt": None}}, "number or text, not None"),
        ({"x": float("nan")}, "not nan"),
        ({"label": {"gt": "a"}}, "labels have no order"),
        ("x > 1", "is a mapping"),
    ],
)
def test_faults_are_named(where, message):
    with pytest.raises(InvalidInputError, match=message):
        Filter.parse(where)
