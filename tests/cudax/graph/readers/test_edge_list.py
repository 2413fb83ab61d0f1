"""An edge list as people save it gives the clean file's graph, or a message that settles it."""

import bz2
import gzip
import lzma

import pytest

from clcuda.cudax.graph import GraphFileError
from tests.support.graph_edges import edges_of

CLEAN = "1,2,0.5\n2,3,1.25\n10,1,3\n"
EDGES = {(1, 2): 0.5, (2, 3): 1.25, (10, 1): 3}
HEADED = "source,target,weight\n" + CLEAN
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
MANY = "".join(f"{i},{i + 1}\n" for i in range(30))

SAVED = {
    **{f"separator {sep!r}": HEADED.replace(",", sep) for sep in [*",;|\t ", ", ", " ; ", "   "]},
    **{f"bare {sep!r}": CLEAN.replace(",", sep) for sep in [*",;|\t ", ", ", " \t"]},
    **{code: HEADED.encode(code) for code in ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"]},
    **{pack.__name__: pack.compress(HEADED.encode("utf-16")) for pack in (gzip, bz2, lzma)},
    "crlf": HEADED.replace("\n", "\r\n"),
    "cr": HEADED.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "blank rows": "\n \n" + HEADED.replace("\n", "\n,,\n\n"),
    "trailing separators": HEADED.replace("\n", ",\n"),
    "quotes": '"a","b","c"\n"1","2","0.5"\n"2" ,"3", "1.25"\n10,1,3\n',
    "unknown header": "left,right,km\n" + CLEAN,
    "long names": "First node\tSecond node\tRoad length\n" + CLEAN.replace(",", "\t"),
    "title": "Roads of the north\n" + CLEAN,
    "spaced title": "Links from towns to cities\n" + HEADED.replace(",", " "),
    "padded titles": "Roads,,\nExported on,2024-05-01,\n,,\n" + HEADED,
    "title, unknown header": "Roads; 2024\nleft,right,km\n" + CLEAN,
    "comments": "# a, b\n% c\n1,2,0.5 # first\n#9,9,9\n// d\n2,3,1.25\n10,1,3\n",
    "commented header": "# weight source target\n0.5 1 2\n1.25 2 3\n3 10 1\n",
    "reordered": "Weight,Id,Target,Source\n0.5,7,2,1\n1.25,8,3,2\n3,9,1,10\n",
    "index column": ",a,b,c\n0,1,2,0.5\n1,2,3,1.25\n2,10,1,3\n",
    "notes": 'from,to,cost,note\n1,2,0.5,"two\nlines"\n2,3,1.25,\n10,1,3,"a, b"\n',
    "decimal commas": EUROPEAN,
    "decimal commas, header": "von;nach;Gewicht\n" + EUROPEAN,
    "decimal commas, blanks": EUROPEAN.replace(";", " "),
    "decimal commas, quoted": '1,2,"0,5"\n2,3,"1,25"\n10,1,3\n',
    "excel's hint": "sep=;\n" + EUROPEAN,
    "blank then tab": "1 2\t0.5\n2 3\t1.25\n10 1\t3\n",
    "blanks or tabs": "1 2 0.5\n2\t3\t1.25\n 10  1 3 \n",
    "float ids": "1.0,2,0.5\n2.0,3,1.25\n1.000e+01,1,3\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_file_gives_the_clean_graph(load, form):
    assert edges_of(load(SAVED[form], directed=True)) == EDGES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("007,7\n7,NA\nNA,007\n", [("007", "7"), ("7", "NA"), ("NA", "007")]),
        ("NA,1\n1,2\n", [("1", "2"), ("NA", "1")]),
        ("a b\nc d\n", [("a", "b"), ("c", "d")]),
        ("u v\nv w\n", [("u", "v"), ("v", "w")]),
        ("from,to\nnull,None\n", [("null", "None")]),
        ("anna,bob\nbob,carl\n", [("anna", "bob"), ("bob", "carl")]),
        (
            "New York,San José\nSan José,Le Mans\n",
            [("New York", "San José"), ("San José", "Le Mans")],
        ),
        ('"a, b" c\nc "d ""e"""\n', [("a, b", "c"), ("c", 'd "e"')]),
        (f"-1,{2**70}\n{2**63},-1\n", [(-1, 2**70), (2**63, -1)]),
        ("source,target,timestamp\n1,2,1700000000\n", [(1, 2)]),
        ("source,target\n", []),
    ],
)
def test_ids_come_back_as_written(load, text, expected):
    assert edges_of(load(text, directed=True)) == dict.fromkeys(expected)


@pytest.mark.parametrize(
    ("text", "line", "message", "options", "edge"),
    [
        ("1;2;1,234\n", 1, "decimal=", {"decimal": ","}, (1, 2, 1.234)),
        ("1;2;1.234\n", 1, "decimal=", {"decimal": ","}, (1, 2, 1234)),
        ('1,2,"1,234"\n', 1, "decimal=", {"decimal": "."}, (1, 2, 1234)),
        ("1 2 3 4\n", 1, "weight=", {"weight": 3}, (1, 2, 4)),
        ("a,b,friend\nb,c,foe\n", 1, "weight=False", {"weight": False}, ("a", "b", None)),
        ("man,pal\nann,bob\nbob,cy\n", 1, "header=", {"header": True}, ("ann", "bob", None)),
        ("man,pal\nann,bob\nbob,cy\n", 1, "header=", {"header": False}, ("man", "pal", None)),
        ("a,b\n#py,a\n", 2, "comments=", {"comments": ""}, ("#py", "a", None)),
        ("1,2\n#py,1\n", 2, "comments=", {"comments": "#"}, (1, 2, None)),
        (MANY + "3,x\n", 31, "ids='str'", {"ids": "str"}, ("3", "x", None)),
        ("1,2\n1.2E+11,2\n", 2, "ids=", {"ids": "int"}, (120000000000, 2, None)),
        ("1 -> 2\n", 1, "target=", {"target": 2, "weight": False}, (1, 2, None)),
        ("34\n1,2\n", 1, "skip_rows=", {"skip_rows": 1}, (1, 2, None)),
        ("1:2\n", 1, "sep=", {"sep": ":"}, (1, 2, None)),
        (b"a,b\nb,Jos\xe9\n", 2, "encoding=", {"encoding": "cp1252"}, ("b", "José", None)),
        ("1 2\n2 1 3\n3 1\n", 2, "format=", {"format": "adjacency"}, (2, 3, None)),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(
    load, text, line, message, options, edge
):
    with pytest.raises(GraphFileError, match=rf"graph\.csv, line {line}: .*{message}"):
        load(text)
    assert edges_of(load(text, directed=True, **options))[edge[:2]] == edge[2]


@pytest.mark.parametrize("header", ["", "source,target,weight\n"])
@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize(
    "row",
    ["7;8", "7,8", "7,8,1,1", "7,,1", ",8,1", "7,8,", "7,8,x", "7,8,nan", "7,8,1e999", '7,"8,1',
     "7 8 1", "#N/A,8,1", "7,2.5,1", "7,8,1_0", "x,1"],
)  # fmt: skip
def test_a_broken_row_is_reported_with_its_line(load, header, place, row):
    lines = CLEAN.splitlines()
    lines.insert(place, row)
    with pytest.raises(GraphFileError) as caught:
        load(header + "\n".join(lines))
    assert caught.value.line == place + 1 + bool(header)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no edges"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged"),
        ("(0, 1) (0, 2) {}\n", "line 1: .*two ids and a dict"),
        (b"PK\x03\x04", "workbook"),
        (HEADED * 2, "line 5: the header is repeated"),
        ("1;2;0,5\n2;3;0.25\n", "line 2: .* does not fit the decimal mark"),
        ("source target\n0 1 2\n1 2 3\n", "line 2: .* has 3 fields"),
    ],
)
def test_a_hopeless_file_says_why(load, content, message):
    with pytest.raises(GraphFileError, match=message):
        load(content)


def test_thousands_separators_are_read_once_the_mark_is_known(load):
    assert list(edges_of(load("1;2;1.234,5\n2;3;2.000\n3;4;1 000,5\n")).values()) == [
        1234.5,
        2000,
        1000.5,
    ]


def test_ids_that_only_look_alike_are_kept_apart_with_a_warning(load):
    with pytest.warns(UserWarning, match="look the same"):
        assert len(load("Jos\xe9,a\na,Jose\u0301\n")) == 3


def test_listed_vertices_are_kept_and_set_the_type(load, tmp_path):
    assert load("1,2\n", vertices=[5, 2]).vertices.tolist() == [5, 2, 1]
    assert load("1,2\n", vertices=["x"]).vertices.tolist() == ["x", "1", "2"]
    (tmp_path / "g.v").write_text("id\n3\n2\n1\n")
    assert load("1 2\n", "g.e").vertices.tolist() == [3, 2, 1]


def test_progress_reaches_the_size_of_the_file(load):
    reports = []
    load(CLEAN, progress=lambda *report: reports.append(report))
    assert reports[-1] == (len(CLEAN), len(CLEAN))
