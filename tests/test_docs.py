"""The manual's examples run as written, or where they need large data, at least parse."""

import re
import shlex
from pathlib import Path

import ase.io
import pytest
import typer
from ase.build import molecule
from rdkit import Chem

from molscatter.chem.dft import Method
from molscatter.cli import app
from molscatter.models.densities import training as density_training
from molscatter.steps.featurize import featurize
from molscatter.steps.label import label
from molscatter.steps.train import train
from molscatter.storage.store import Store

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(page):
    text = page.read_text().replace("\\\n", " ")
    lines = re.findall(r"(?m)^(?:    )?molscatter ([a-z]+(?: [^>\n]*)?)(?:>.*)?$", text)
    return [shlex.split(line, comments=True) for line in lines]


def test_examples_run(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    printed = [cli(*words) for words in commands(ROOT / "docs/tutorial.md")]
    assert [result.returncode for result in printed] == [0] * 5
    assert printed[-1].stdout.splitlines()[1].startswith("ethanol,-")

    monkeypatch.setattr(density_training, "steps_for", lambda molecules: 2)
    label(store := Store("store"), Method("pbe", "sto-3g"), store.ids()[:6], density=True)
    train(store, "electron_density", folds=0, out=Path("density.model"))
    featurize(store, "kymatio-qm7")
    ase.io.write("qm7.extxyz.gz", molecule("H2O"))
    Path("ligands.sdf").write_text(Chem.MolToMolBlock(Chem.MolFromSmiles("CO")))
    names = {}
    for page in (page for page in PAGES if page.name != "scheduling.md"):  # that one needs SLURM
        for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
            exec(example, names)
    assert "channel=core order=1 scale=0.45 l=2 q=1" in names["names"]
    assert names["energies"][0] < 0 < names["half_width"][0]
    assert abs(names["same"].numpy() - names["start"]).max() < 1e-4


@each_page
def test_commands_have_the_options_that_the_pages_give_them(page):
    known = typer.main.get_command(app).commands
    for name, *arguments in commands(page):
        known[name].make_context(name, arguments)


@each_page
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
