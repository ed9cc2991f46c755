import numpy as np
import pytest

from kernax import Check, Report


def test_the_worst_error_comes_with_its_inputs():
    check = Check.worst("law", [[0, 1], [3, 2]], 0.5, y=[10, 20], x=[[[1, 2], [3, 4]]])
    assert (check.error, check.ok, check.where()) == (3, False, "y = 20, x = [1, 2]")
    assert Check.worst("law", [-1, 0.1], 0.5, x=[1, 2]).counterexample is None


def test_nan_fails():
    report = Report("Title", (Check.worst("law", [0, np.nan], 1.0, x=[1, 2]),))
    assert not report and report["law"].counterexample == {"x": 2}
    with pytest.raises(KeyError, match="law"):
        report["other"]


def test_html_escapes_all_text():
    html = Report("<i>", (Check("a < b", 1.0, 0.0, {"<k>": "<b>&"}),))._repr_html_()
    assert all(text in html for text in ("&lt;i&gt;", "a &lt; b", "&lt;k&gt; = &lt;b&gt;&amp;"))
    assert "FAILED" in html and not any(tag in html for tag in ("<i>", "<k>", "<b>"))
