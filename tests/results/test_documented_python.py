import re
from pathlib import Path

from finished import without_ray


def test_examples_of_the_python_page_run(tmp_path, monkeypatch):
    page, names = (Path(__file__).parents[2] / "docs" / "python.md").read_text(), {}
    monkeypatch.chdir(tmp_path)
    with without_ray():
        for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
            exec(example, names)
    assert len(names["found"].table) == len(names["curves"]) == 198
    assert names["search"].best_score_ > 0.5
    assert "SurvivalEstimator" in names["search"]._repr_html_()
