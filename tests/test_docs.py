"""The Python examples of the README and of the pages on features and models run as written."""

import re
from pathlib import Path

import pytest

from molscatter.steps.add import add
from molscatter.steps.train import train
from molscatter.storage.store import Store
from tests.samples import write_dataset

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add(store := Store("store"), [write_dataset(tmp_path / "data.extxyz", copies=1)])
    train(store, folds=0, out=Path("energy.model"))
    names = {}
    for page in ("README.md", "docs/method.md", "docs/models.md"):
        for example in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
            exec(example, names)
    assert names["X"].shape == (2, 300)
    assert "channel=core order=1 scale=0.45 l=2 q=1" in names["names"]
    assert names["energies"][0] < 0 < names["half_width"][0]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
