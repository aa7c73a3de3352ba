"""Spoil a built page in every way that the site check looks for, and see each fault reported."""

import re
import shutil
from pathlib import Path

import check_site

SITE = Path(__file__).parents[1] / "_build" / "html"
PAGE = "book/part1/01-a-proportion.html"
SPOILED = r"""
<p>$x^2$ <span class="math">\(\nosuchmacro\)</span> <a href="#nowhere">a</a></p>
<a href="missing.html">b</a> <img src="http://localhost:9/x.png"> <p style="width:3000px">wide</p>
<a href="../../source/bayesasym/posterior.html#nothing">c</a>
<script>
  console.error("spoiled");
  for (const kind of ["click", "input"]) addEventListener(kind, (e) => e.stopPropagation(), true);
</script>
"""
EXPECTED = [
    "unrendered TeX",
    "erroneous TeX",
    "console error: spoiled",
    "request to another host",
    "broken link: book/part1/missing.html",
    "broken link: book/part1/01-a-proportion.html#nowhere",
    "broken link: source/bayesasym/posterior.html#nothing",
    "sideways overflow",
    "no alt text",
    *(f"no response in try_{name}" for name in ["solutions", "sliders", "search", "menu"]),
]


def test_each_fault_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(check_site, "PATIENCE", 2000)
    page = shutil.copytree(SITE, tmp_path / "site") / PAGE
    html = page.read_text(encoding="utf-8")
    page.write_text(re.sub("</h1>", lambda m: m[0] + SPOILED, html), encoding="utf-8")
    report = "\n".join(check_site.check_site(tmp_path / "site", [PAGE], ["phone"]))
    assert [fault for fault in EXPECTED if fault not in report] == []
