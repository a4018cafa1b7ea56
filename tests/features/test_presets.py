import gc
from dataclasses import dataclass

import pytest

from molscatter import MolscatterError
from molscatter.features.presets import PRESETS, descriptor_from, find_preset, preset_like
from molscatter.features.readouts import Readouts
from molscatter.models.registry import MODELS


def test_the_presets_are_listed_without_numpy(imports_of):
    assert "numpy" not in imports_of("from molscatter.features.presets import PRESETS; [*PRESETS]")


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_names_a_model_and_keeps_every_earlier_algorithm(name):
    preset = PRESETS[name]
    assert preset.default_model in (None, *MODELS)
    assert set(preset.versions()) == set(range(1, preset.algorithm_version + 1))


def test_a_saved_description_keeps_its_algorithm_when_the_version_rises(monkeypatch):
    saved = PRESETS["readout"].describe()
    monkeypatch.setattr(Readouts, "algorithm_version", saved["algorithm_version"] + 1)

    @dataclass(frozen=True)
    class Earlier(Readouts):
        algorithm_version = saved["algorithm_version"]

    assert type(descriptor_from(saved)) is Earlier
    assert descriptor_from(saved).describe() == saved != preset_like("readout", saved).describe()
    with pytest.raises(MolscatterError, match="newer molscatter"):
        descriptor_from(saved | {"algorithm_version": 99})
    del Earlier
    gc.collect()


def test_kymatios_engine_is_a_descriptor_with_its_released_key():
    descriptor = find_preset("kymatio-qm7", engine="kymatio").for_data([1, 8], atoms=3)
    assert descriptor.key == "7b62ad6da328" and not descriptor.has_gradient
    assert descriptor_from(descriptor.describe()) == descriptor
    assert preset_like("kymatio-qm7", descriptor.describe()) == descriptor


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_is_set_again_to_the_data_of_a_description(name):
    fitted = PRESETS[name].for_data([1, 35], atoms=4).with_origin("a source")
    assert preset_like(name, fitted.describe()) == fitted
    assert bool(fitted.density_origin) == bool(fitted.density_source)
