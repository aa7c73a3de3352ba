from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin

import bayesasym as ba


def rendered(cell):
    """The kind and the content of each piece that a Markdown parser finds in a table's cell."""
    parser = MarkdownIt().enable(["table", "strikethrough"]).use(dollarmath_plugin)
    tokens = parser.parse(ba.Table({"a": [cell], "b": ["end"]})._repr_markdown_())
    _, _, shown, end = (token for token in tokens if token.type == "inline")
    assert end.content == "end"
    return [(t.type, t.content) for t in shown.children if t.content or t.type != "text"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text(r"\<>|&#;`[]()!_~{}a", min_size=1))
@example(r"\<img src=x>")
@example(r"C:\data\|\*a\*")
@example("![a](b) [a](b) &lt; __init__ {sub}`a`")
@example("age*dose*sex, 2 * 3 * 4, p < 0.01**")
@example("$5 to $10, or $5-$10")
def test_a_readers_text_is_shown_as_typed(text):
    assert rendered(text) == [("text", text)]


def test_a_table_keeps_tex_and_emphasis():
    assert rendered(r"at $n_1^* \, [a_2^*]$") == [
        ("text", "at "),
        ("math_inline", r"n_1^* \, [a_2^*]"),
    ]
    assert rendered(r"$0<|h|<\|x\|$") == [("math_inline", r"0\lt \vert h\vert \lt \Vert x\Vert")]
    assert rendered("*<b>*") == [("em_open", ""), ("text", "<b>"), ("em_close", "")]
    assert rendered("**$n$**") == [("strong_open", ""), ("math_inline", "n"), ("strong_close", "")]
    assert rendered("two\nlines") == [("text", "two lines")]
