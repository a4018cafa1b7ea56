"""Each page's examples run on their own. Commands that need the reader's files at least parse."""

import re
import shlex
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from molscatter.cli import app
from molscatter.models import Neural
from molscatter.models.densities import training as density_training
from molscatter.models.solvers import finite_differences

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text())


def commands(text):
    command = r'(?m)^molscatter ([a-z]+(?: (?:"[^"\n]*"|[^>\n])*)?)(?:>.*)?$'  # up to a redirection
    lines = re.findall(command, text.replace("\\\n", " "))
    return [shlex.split(line, comments=True) for line in lines]


def has_examples(page):
    return any(kind == "python" or (kind == "sh" and commands(text)) for kind, text in blocks(page))


def name_of(page):
    return page.name


@pytest.mark.usefixtures("quick_dft")
@pytest.mark.filterwarnings("ignore::molscatter.UnfamiliarWarning")
@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=name_of)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(density_training, "steps_for", lambda molecules: 2)
    monkeypatch.setattr(Neural, "_epochs", lambda self, frames: 10)
    monkeypatch.setattr(finite_differences, "MAX_DIFFERENCES", 300)
    names = {"__name__": "__main__"}
    for kind, text in blocks(page):
        if kind == "python":
            exec(compile(text, page.name, "exec"), names)
        for words in commands(text) if kind == "sh" else ():
            result = CliRunner().invoke(app, words, catch_exceptions=False)
            assert result.exit_code == 0, f"{words}: {result.output}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_have_the_options_that_the_pages_give_them(page):
    known = typer.main.get_command(app).commands
    for name, *arguments in commands(page.read_text()):
        with known[name].make_context(name, arguments):
            pass


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
