"""Write a table as Markdown, keeping TeX and emphasis and escaping everything else."""

import re
from collections.abc import Sequence

# Pandoc's rule for dollars, under which "$5 to $10" is text.
_TEX = r"(?<!\\)\$(?=\S)(?:\\.|[^\\$])+(?<=\S)\$(?!\d)"
# Stars mark emphasis only around whole words, so "age*dose*sex" is text.
_EMPHASIS = r"(?<![\w*\\])(?P<stars>\*{1,3})(?=[^\s*])(?P<words>[^*]*[^\s*])(?P=stars)(?![\w*])"
_MARKUP = re.compile(rf"(?P<tex>{_TEX})|{_EMPHASIS}|[\\`*_\[\]<|&$~@]")
# TeX's names for the characters that would open an HTML tag or end a cell.
_TEX_NAMES = {"<": r"\lt ", "|": r"\vert ", r"\|": r"\Vert "}


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """Return a table with its columns aligned to the right. The first row holds the headings."""
    head, *body = ("| " + " | ".join(map(_markdown, row)) + " |" for row in rows)
    return "\n".join([head, "|--:" * len(rows[0]) + "|", *body])


def _markdown(cell: str) -> str:
    if re.fullmatch(r"-?[\d.]+e[+-]\d+", cell):
        return f"${_power_of_ten(cell)}$"
    if re.fullmatch(r"-[\d.]+", cell):
        return cell.replace("-", "\N{MINUS SIGN}")
    return _MARKUP.sub(_escape, " ".join(cell.splitlines()))


def _escape(match: re.Match[str]) -> str:
    """Keep TeX and emphasis, and put a backslash before any other mark that Markdown reads."""
    if match["tex"]:
        tex = re.sub(r"\\[\\|]|[<|]", lambda mark: _TEX_NAMES.get(mark[0], mark[0]), match["tex"])
        return tex[:-1].rstrip() + "$"
    if match["stars"]:
        return match["stars"] + _MARKUP.sub(_escape, match["words"]) + match["stars"]
    return "\\" + match[0]


def _power_of_ten(text: str) -> str:
    mantissa, exponent = text.split("e")
    return rf"{mantissa.removesuffix('.')}{{\times}}10^{{{int(exponent)}}}"
