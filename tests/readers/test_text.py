import gzip
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hashmesh import InvalidInputError
from hashmesh.readers import Columns, open_table, read_table
from hashmesh.readers.survey import survey

CLEAN = "name,width,height,label\nCafé,1.5,2000,cat\nb,2.25,-3,dog\nc,0.125,4,cat\n"
SEMICOLONS = "name;width;height;label\nCafé;1,5;2000;cat\nb;2,25;-3;dog\nc;0,125;4;cat\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return save


@pytest.fixture
def read(saved):
    return lambda content, name="table.csv", **columns: read_table(saved(content, name), Columns(**columns))


def digest(path, **columns):
    with open_table(path, Columns(**columns)) as reader:
        return survey(reader, None).digest


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("[a]*?'.CSV", CLEAN),
        ("t.tsv.gz", CLEAN.replace(",", "\t")),
        ("t.txt", CLEAN.replace(",", "  ")),
        ("t.csv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("t.csv", CLEAN.replace("\n", "\r").replace(",", ", ").replace("é", "e\u0301")),
        ("t.csv", "Sizes, by name;;;\n;;;\n" + SEMICOLONS.replace("\nb", "\n;;;\n \nb") + ";;;\n"),
        ("t.csv", "sep=;\nRows:;3\n" + SEMICOLONS.replace("2000", "2.000,0").replace("\n", ";\n")),
        ("t.csv", CLEAN.replace("2000", '"2,000"').replace("-3", "(3)").replace("0.125", "12.5%")),
        ("t.csv", CLEAN.replace("1.5", '"1,5"').replace("2.25", '"2,25"').replace("0.125", '"0,125"')),
        ("t.csv", ",Size,,\n" + CLEAN.replace("name", "NAME ").replace("label", "Class")),
        (
            "pandas.csv",
            "".join(f"{n},{line}\n" for n, line in zip(["", 7, 2, 4], CLEAN.split(), strict=True)),
        ),
        ("r.csv", "".join(f'"{n}",{line}\n' for n, line in zip(["", 1, 2, 3], CLEAN.split(), strict=True))),
        ("r.txt", "name width height label\n1 Café 1.5 2000 cat\n2 b 2.25 -3 dog\n3 c 0.125 4 cat\n"),
        ("t.csv", 'name,v,label\nCafé,"[1.5, 2e3]",cat\nb,"[ 2.25\n -3.  ]",dog\nc,"{0.125,4}",cat\n'),
        ("t.csv", "name,vector,label\nCafé,1.5 2000,cat\nb,2.25 -3,dog\nc,0.125 4,cat\n"),
        (
            "t.jsonl",
            '{"name": "Café", "x": [1.5, 2000], "label": "cat"}\n\n'
            '{"label": ["dog"], "x": [2.25, -3], "name": "b"}\n'
            '{"name": "c", "x": [0.125, 4], "label": "cat"}',
        ),
    ],
)
def test_every_way_to_save_a_table_gives_the_same_rows_and_ids(saved, name, content):
    table = read_table(path := saved(content, name))
    assert table.vectors.tolist() == [[1.5, 2000], [2.25, -3], [0.125, 4]]
    assert table.labels.tolist() == [("cat",), ("dog",), ("cat",)]
    assert [list(row.values()) for row in table.metadata] == [["Café"], ["b"], ["c"]]
    assert digest(path) == digest(saved(CLEAN, "clean.csv"))


def test_any_other_cell_gives_other_ids(saved):
    changes = [("b,", "b,"), ("b,", "d,"), ("dog", "cow"), ("-3", "-4")]
    assert len({digest(saved(CLEAN.replace(*change))) for change in changes}) == 4


@given(
    st.lists(st.lists(st.floats(-1e6, 1e6, width=32), min_size=3, max_size=3), min_size=1, max_size=6),
    st.sampled_from([(",", "."), ("\t", "."), ("\t", ","), (";", ","), (";", "."), ("|", "."), (" ", ".")]),
    st.booleans(),
)
def test_numbers_are_read_back_under_any_separator(tmp_path_factory, rows, marks, header):
    separator, decimal = marks
    lines = [["a", "b", "c"]] * header + [[f"{x:.9e}".replace(".", decimal) for x in row] for row in rows]
    (path := tmp_path_factory.getbasetemp() / "t.csv").write_text("\n".join(map(separator.join, lines)))
    assert read_table(path).vectors.tolist() == rows


def test_ids_labels_and_metadata_keep_their_values(read):
    text = f"ID,x,zip,year,ok,user_id,Label\n007,1,01234,2020.0,TRUE,5,3.0\n{2**53 + 1},2,99,,false,6,NA\n"
    table = read(text, metadata=["zip:year"])
    assert (table.ids, table.labels.tolist()) == (["007", str(2**53 + 1)], [("3",), ()])
    assert table.metadata == [
        {"zip": "01234", "year": 2020, "ok": True, "user_id": 5},
        {"zip": 99, "ok": False, "user_id": 6},
    ]
    assert table.notes[:3] == ("vector: 1 values from 'x'", "ids: 'ID'", "labels: 'Label'")
    record = {"id": 2**53 + 1, "vector": [1], "about": {"year": 2020}, "tags": ["a"]}
    table = read(json.dumps(record), "t.jsonl")
    assert (table.ids, table.metadata) == ([str(2**53 + 1)], [{"about.year": 2020, "tags": '["a"]'}])


def test_a_file_without_a_header(read):
    table = read("T,2,8\nI,5,12\nT,4,11\n")
    assert (table.vectors[0].tolist(), table.labels.tolist()[1], table.names) == ([2, 8], ("I",), ())
    digits = "".join(f"{row * 7 % 11},{row}.5,{row % 2}\n" for row in range(8))
    assert read(digits).labels is None
    assert any("--label-column last" in note for note in read(digits).notes)
    for column in ("last", "3"):
        table = read(digits, labels=[column])
        assert (table.vectors.shape, table.labels.sets) == ((8, 2), [("0",), ("1",)])


def test_a_header_that_lacks_a_name_still_names_the_labels(read):
    table = read("a,b,class\n0,1,6,7\n0,3,5,8\n")
    assert (table.vectors.tolist(), table.labels.sets) == ([[0, 1, 6], [0, 3, 5]], [("7",), ("8",)])


def test_numbers_as_names_of_columns(read):
    assert read("0,1\n0.5,0.25\n").vectors.tolist() == [[0.5, 0.25]]
    assert read(",0,1\n0,4,5\n").vectors.tolist() == [[4, 5]]
    assert read("0,1\n2,3\n").vectors.tolist() == [[0, 1], [2, 3]]
    years = "name,2019,2020\n" + "a,0.5,0.25\n" * 3
    with pytest.raises(InvalidInputError, match="--header-row 1"):
        read(years)
    assert (read(years, header_row=1).names, len(read(years, header_row=0).vectors)) == (("2019", "2020"), 4)


def test_several_labels_a_row(read):
    expected = [("cat", "dog"), ("dog",)]
    assert read("x,labels\n1,\"['cat', 'dog']\"\n2,['dog']\n").labels.tolist() == expected
    assert read("x,label\n1,cat|dog\n2,dog\n", label_separator="|").labels.tolist() == expected
    assert read("x,cat,dog\n1,1,1\n2,0,1\n", labels=["cat,dog"]).labels.tolist() == expected


def test_labels_that_start_late_in_json_lines(read):
    table = read('{"vector": [1]}\n' * 17_000 + '{"vector": [2], "label": "a"}', "t.jsonl")
    assert (table.labels.tolist()[-2:], table.metadata) == ([(), ("a",)], None)


def test_columns_are_matched_by_name(saved):
    columns = Columns(order=("a", "b"))
    table = read_table(saved("B,c,a\n2,3,1\n"), columns)
    assert (table.vectors.tolist(), table.metadata) == ([[1, 2]], [{"c": 3}])
    with pytest.raises(InvalidInputError, match=r"column\(s\) 'b', which it lacks"):
        read_table(path := saved("c,a\n2,1\n"), columns)
    assert read_table(path, replace(columns, vector=["a,c"])).vectors.tolist() == [[1, 2]]


def test_what_the_cells_leave_open_takes_an_option(read):
    text = "a;b\n1,234;5\n"
    assert [read(text, decimal=mark).vectors[0, 0] for mark in ".,"] == [1234, np.float32(1.234)]
    assert read(CLEAN.encode("cp1252"), encoding="cp1252").metadata[0] == {"name": "Café"}


@pytest.mark.parametrize("encoding", ["utf-8", "UTF8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_is_no_part_of_the_text(read, encoding):
    for name, text in (("t.csv", '"id",x\na,1\n'), ("t.jsonl", '{"id": "a", "x": 1}')):
        assert read(f"\ufeff{text}".encode(encoding), name, encoding=encoding).ids == ["a"]


@pytest.mark.parametrize(
    ("content", "columns", "expected"),
    [
        ("weight\n1,5\n2,25\n", {"decimal": ","}, [[1.5], [2.25]]),
        ("Points\n300,500\n200,700\n", {"decimal": "."}, [[300, 500], [200, 700]]),
        ("Points\n3,5\n2,7\n", {"dimension": 2}, [[3, 5], [2, 7]]),
        ("Colours\n100,200,255\n12,130,140\n", {}, [[100, 200, 255], [12, 130, 140]]),
        ("weight\n1,5\n2,25\n", {"dimension": 1}, [[1.5], [2.25]]),
        ("1,5\n2,0\n", {}, [[1, 5], [2, 0]]),
        ("1,5\n2,25\n", {"header_row": 0}, [[1, 5], [2, 25]]),
        ("# x y\n3,5\n2,7\n", {}, [[3, 5], [2, 7]]),
        ("1,5\n2,25\n", {"dimension": 1, "vector": ["2"]}, [[5], [25]]),
        ('Scales\n\n"weight, kg"\n3\n-0,5\n1.000,25\n', {}, [[3], [-0.5], [1000.25]]),
        ("sep=;\nExported: today\n# by the scales\nweight\n1,5\n2\n", {}, [[1.5], [2]]),
        ("weight\n1,234\n7\n", {"decimal": "."}, [[1234], [7]]),
        ("1,5\n2,25\n", {"decimal": ","}, [[1.5], [2.25]]),
        ("1,5\n2,25\n", {"dimension": 1}, [[1.5], [2.25]]),
        ("1,5\n2,25\n", {"decimal": "."}, [[1, 5], [2, 25]]),
        ("1,5\n2,25\n", {"dimension": 2}, [[1, 5], [2, 25]]),
        ("1,5\n2,25\n", {"labels": ["last"]}, [[1], [2]]),
        ("1,5\n2,-25\n", {}, [[1, 5], [2, -25]]),
        ("a,b\n1,5\n2,25\n", {}, [[1, 5], [2, 25]]),
    ],
)
def test_a_comma_may_be_the_decimal_mark_of_the_only_column(read, content, columns, expected):
    assert read(content, **columns).vectors.tolist() == expected


def test_names_that_look_like_missing_values(read):
    assert read("name,Na\na,1\nb,2\n").vectors.tolist() == [[1], [2]]
    assert read("-,-\nNa,K\n1,2\n").names == ("Na", "K")
    assert read("My data\n-,-,-\n1.5,2,3\n4,5,6\n").vectors.tolist() == [[1.5, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,5\n2,05\n", "'1,5' on line 1 may be one number with a decimal comma or two"),
        ("1,5\n2\n3,25\n", "'1,5' on line 1 may be one number"),
        ("Points\n3,5\n2,7\n10,20\n", "'3,5' on line 2 may be one number .* --decimal"),
        ("x\n1,5\n2,7\n3,4\n", "'1,5' on line 2 may be one number"),
        ("NA,NA\n1.5,2\n3,4\n", r"row 1 \(line 1\), column 1: 'NA' is not a number; mend"),
        ("Sizes\n?;?;?\n?;?;?\n1;2;3\n3;4;5\n", r"row 1 \(line 2\), column 1: '\?'"),
        ("p1,cat,NA\np2,dog,2\np3,cat,4\n", r"row 1 \(line 1\), column 3: 'NA'"),
        ("nan nan\n1 2\n3 4\n", r"row 1 \(line 1\), column 1: nan is not a finite"),
        ("a,b\nNA,NA\n1,2\n", r"row 1 \(line 2\), column 'a': 'NA' is not a number; mend"),
        (CLEAN.replace("2.25", ""), r"row 2 \(line 3\), column 'width': the cell is empty"),
        (CLEAN.replace("1.5", "about 1"), r"row 1 \(line 2\), column 'width': 'about 1' is not a number"),
        (CLEAN.replace("-3", "1e39"), r"row 2 \(line 3\), column 'height': inf is not a finite"),
        ("a,b\n" + "1,2\n" * 17_000 + "1,x\n", r"row 17001 \(line 17002\), column 'b'"),
        ("1,x,3\n4,5,6\n7,8,9\n", r"row 1 \(line 1\), column 2: 'x'"),
        ('v\n"[1, 2]"\n"[1]"\n"[3, 4]"\n', "row 2 .* has 1 values, and not 2"),
        ("a;b\n1,234;5\n", "'1,234' may have a decimal mark or a thousands mark"),
        ("a;b\n1,5;2,5\n3.5;4\n", "'3.5' has another decimal mark"),
        ("id,a\n1.23457E+15,1\n", "a spreadsheet has rounded the id"),
        ("id,a\nx,1\n,2\n", "row 2 .* the id is empty"),
        (CLEAN.replace("b,2.25,", "b,"), r"line 3 \('b'...\) has 3 cell"),
        ("name,x,label\na,1,5,cat\nb,2,5,dog\n", "the header has 3 name"),
        (CLEAN.replace("dog", '"dog'), "the quotes of the row on line 3"),
        (CLEAN.replace("Café", ",cm,cm,\na"), "holds units"),
        (CLEAN + "Total,3.875,2001,\n", "row 4 .* holds totals"),
        (CLEAN.encode("cp1252"), "--encoding cp1252"),
        ("a,b\n", "no rows"),
        ("a,b\nx,y\n", "none of its columns"),
        (",".join(["1.5"] * 8193), "8,193 is past the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_table_is_explained(read, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"vector": [1]}]', "converts a JSON array"),
        (json.dumps([{"label": "a", "vector": [1]}], indent=1), "converts a JSON array"),
        ('{"vector": [1]}\n{"vector": [1],}', "line 2"),
        ('{"vector": [1]}\n{"id": 1}', "row 2 .* column 'vector': the cell is empty"),
        ('{"a": [1, 2], "b": [3, 4]}', "'a', 'b' each hold vectors"),
    ],
)
def test_bad_json_lines_are_explained(read, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read(content, "t.jsonl")
