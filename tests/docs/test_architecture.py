"""The steps on the architecture page are true."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest
from typer.testing import CliRunner

from molscatter import Calculator, load_model
from molscatter.chem.methods import METHODS
from molscatter.cli import app
from molscatter.features.presets import PRESETS
from molscatter.models.registry import MODELS
from tests.samples import displaced

PAGE = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
REGISTRIES = {"METHODS": METHODS, "PRESETS": PRESETS, "MODELS": MODELS}


@pytest.mark.filterwarnings("ignore::molscatter.UnfamiliarWarning")
def test_a_new_method_descriptor_and_model_work_together(tmp_path, monkeypatch):
    files = re.findall(r"(?s)```py\n# (\S+)\.py\n(.*?)```", PAGE)
    lines = re.findall(r'Add one line to `(\w+)`: `"(\S+)": "(\S+)"`', PAGE)
    assert (len(files), len(lines)) == (4, 3)
    for path, code in files:
        module = ModuleType(path.replace("/", "."))
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(code, vars(module))
    for registry, name, home in lines:
        monkeypatch.setitem(REGISTRIES[registry].homes, name, home)
    monkeypatch.setattr(METHODS["emt"], "in_workers", False)  # they lack these modules

    monkeypatch.chdir(tmp_path)
    for command in (
        "generate --max-heavy 2 --count 8 --workers 1",
        "label --method emt --forces",
        "train --preset distances --model pcr --folds 4 --out new.model",
    ):
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    model = load_model("new.model")
    assert "pcr on distances" in repr(model) and model.predictor.terms > 0
    assert Calculator(model).get_forces(displaced("CH3OH", 0)).any()
