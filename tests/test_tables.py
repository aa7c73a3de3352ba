import pandas as pd
import pytest

import bayesasym as ba


def test_a_table_rounds_and_keeps_text_as_text():
    table = ba.Table({"a|b": ["<i>"], "x": [-1.23456e-9], "zero": [-1e-9]}, {"zero": ".2f"})
    assert table._repr_markdown_().splitlines() == [
        r"| a\|b | x | zero |",
        "|--:|--:|--:|",
        r"| \<i> | $-1.235{\times}10^{-9}$ | 0.00 |",
    ]
    assert "<td>&lt;i&gt;</td>" in table.html()


def test_a_repeated_heading_keeps_every_column():
    headings, rows = ["n", "error", "error"], [(1, 0.1, 0.2)]
    for table in (
        ba.Table.from_rows(headings, rows, {"error": ".1f"}),
        ba.Table(pd.DataFrame(rows, columns=headings), ".1f"),
    ):
        assert repr(table).split() == ["n", "error", "error", "1", "0.1", "0.2"]


def test_a_table_takes_any_heading_and_any_format_for_floats():
    table = ba.Table({10: [-1e-9], 0.5: [1234.5]}, {10: "+.2f", 0.5: ">8,.1f"})
    assert table.rows == [("10", "0.5"), ("+0.00", " 1,234.5")]
    assert repr(ba.Table.from_rows(["a", "b"], [])) == "a  b"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ba.Table({"a": [0.5]}, "%.2f"), "format '%.2f' for column 'a'"),
        (lambda: ba.Table({"a": [0.5], "b": [0.5]}, {"b": "d"}), "format 'd' for column 'b'"),
        (lambda: ba.Table({"a": [0.5]}, {"a": 3}), "format 3 for column 'a'"),
        (lambda: ba.Table({"a": [0.5]}, [".2f"]), "formats must be a string or a mapping"),
        (lambda: ba.Table({"a": [1, 2], "b": [1]}), "'a' has 2, 'b' has 1"),
        (lambda: ba.Table({"a": pd.Series([1, 2]), "b": pd.Series([1, 2])[::-1]}), "indexes"),
        (lambda: ba.Table.from_rows("ab", [(1, 2), (3,)]), r"rows\[1\] has 1 entries"),
        (lambda: ba.Table({}), "at least one column"),
    ],
)
def test_a_bad_table_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_fit_shows_enough_digits_far_from_zero():
    fit = ba.laplace(lambda t: -(((t[0] - 1.5e-7) / 2e-12) ** 2) / 2, [1e-7])
    assert repr(fit).split()[-4:-2] == ["1.50000000e-07", "2.000e-12"]


def test_expect_error_fails_when_no_error_comes():
    with pytest.raises(AssertionError, match="no error"), ba.expect_error():
        pass


def test_labelled_rows_and_columns_follow_their_labels():
    expected = [("a", "b"), ("2", "1")]
    for row in (pd.Series({"b": 1, "a": 2}), {"b": 1, "a": 2}, pd.Series([2, 1])):
        assert ba.Table.from_rows("ab", [row]).rows == expected
    columns = {"a": {"u": 1, "v": 2}, "b": {"v": 4, "u": 3}}
    assert ba.Table(columns).rows[1:] == [("1", "3"), ("2", "4")]
    with pytest.raises(ValueError, match="column 'a' must be a sequence"):
        ba.Table({"a": 3})
