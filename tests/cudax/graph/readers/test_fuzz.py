"""Any file gives a graph or our own error, and the bulk parser never changes the answer."""

import warnings

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

pytest.importorskip("pyarrow")

from clcuda.cudax.graph import GraphFileError
from clcuda.cudax.graph.readers import bulk, table, text
from tests.support.graph_edges import edges_of
from tests.support.memory_cap import memory_cap

pytestmark = pytest.mark.slow

FUZZ = settings(
    max_examples=300,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
ODD = ["007", "-0", "+1", "0x1", "1.0", "0,5", "1.234", "1,234", "1e3", "nan", "NA", "", " ", "a b"]
ODD += ['"', '"a"', "#", "#a", "%", "source", "target", "w", "9" * 20, "\xa02", "\ufeff", "\u0663"]
STARTS = ["", "", "", "% sym x\n% 2 3 3\n", "% bip x\n", "sep=;\n", "a,b\n", "3 2\n", "PAR1"]
STARTS += [f"%%MatrixMarket matrix {kind}\n" for kind in ("array real symmetric", "x", "")]
STARTS += ["%%MatrixMarket matrix coordinate real general\n3 3 2\n", "\x1f\x8b", "\0"]
cells = st.sampled_from(["1", "2", "3"] * 30 + ["a", "0.5"] * 3 + ODD)
separators = st.sampled_from([*",;|\t ", ", ", "  "])


def outcome(load, content, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", UserWarning)
        try:
            graph = load(content, **options)
        except GraphFileError as error:
            return error.args
    return graph.vertices.tolist(), edges_of(graph)


@memory_cap(4096)  # Arrow reserves far more than it touches
@FUZZ
@given(
    st.sampled_from(STARTS),
    st.lists(cells | separators | st.sampled_from("\n\n\r"), max_size=30).map("".join),
    st.binary(max_size=3) | st.just(b""),
    st.sampled_from(["g", "g", "g.mtx", "g.graph", "g.adjlist"]),
    st.sampled_from([{}, {}, {"header": True}, {"ids": "int"}, {"weight": "w"}, {"source": 1}]),
)
def test_noise_gives_a_graph_or_our_error(load, start, body, tail, name, options):
    assert outcome(load, (start + body).encode() + tail, name=name, **options)


@FUZZ
@given(st.lists(st.tuples(cells, cells, cells), max_size=8), separators, st.integers(2, 3))
def test_both_parsers_agree_and_drop_no_row(load, rows, sep, width):
    content = "".join(sep.join(row[:width]) + "\n" for row in [("1", "2", "3")] * 4 + rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "PIECE", 20)
        by_rows = outcome(load, content, duplicates="sum", directed=True)
        patch.setattr(table, "BULK_FROM", 0)
        assert outcome(load, content, duplicates="sum", directed=True) == by_rows
    if len(by_rows) == 2 and width == 2 and not set(content) & set('#%"'):
        lines = [line for line in content.split("\n") if line.strip(f" \t\xa0\ufeff{sep}")]
        lone = [line for line in lines if sep not in line.strip(" \t")]  # which are vertices
        assert sum(by_rows[1].values()) == len(lines) - len(lone)


@pytest.mark.parametrize("spell", [str, "v{}".format])
def test_a_long_file_is_read_in_bulk_and_still_reports_lines(load, monkeypatch, spell):
    answers, real = [], bulk.read_regular
    monkeypatch.setattr(bulk, "read_regular", lambda *a: answers.append(real(*a)) or answers[-1])
    monkeypatch.setattr(text, "PIECE", 500)
    monkeypatch.setattr(table, "BULK_FROM", 0)
    content = "from;to;w\n" + "".join(f"{spell(i)};{spell(i + 1)};{i},5\n" for i in range(400))
    kind = int if spell is str else spell
    expected = {(kind(i), kind(i + 1)): i + 0.5 for i in range(400)}
    assert edges_of(load(content, directed=True)) == expected
    assert all(answers[1:]) and len(answers) > 5
    assert edges_of(load(content + "007;0;1\n", directed=True))[spell(5), spell(6)] == 5.5
    with pytest.raises(GraphFileError, match="line 402: the target is missing"):
        load(content + "1;;2\n")
