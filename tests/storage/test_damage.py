import csv
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from ase.io import read
from zarr.core import codec_pipeline

from molscatter import MolscatterError, open_dataset
from molscatter.steps.export import export
from molscatter.storage.records import Label
from molscatter.storage.store import Store
from molscatter.storage.upkeep import find_damage
from tests.storage.samples import METHOD, chain, flip, valued


def test_verify_names_any_file(filled):
    for path in [path for path in filled.path.glob("segments/**/*") if path.is_file()][::3]:
        content = path.read_bytes()
        flip(path)
        assert [(d.error.path, d.error.fault) for d in find_damage(filled)] == [(path, "altered")]
        path.write_bytes(content)


@pytest.mark.parametrize("harm", [flip, lambda path: path.unlink()])
@pytest.mark.parametrize(
    "pattern",
    [
        "molecules-*/positions/c.*",
        "values-*/value/c.*",
        "features-*/values/zarr.json",
        "run-*/model",
    ],
)
def test_reading_damage_is_an_error_that_names_it(filled, harm, pattern):
    path = next(filled.path.glob(f"segments/{pattern}"))
    harm(path)
    with pytest.raises(MolscatterError, match=re.escape(str(path))):
        open_dataset(filled.path).load()


def test_verify_command(filled, cli):
    assert cli("verify").stdout == "store is intact\n"
    shutil.rmtree(lost := next(filled.path.glob("segments/values-*")))
    flip(next(filled.path.glob("segments/features-*/values/c.*")))
    result = cli("verify")
    assert result.returncode == 1
    assert f"{lost.name}/zarr.json is missing; restore" in result.stdout
    assert "c.0.0 is altered; run `molscatter rebuild`" in result.stdout


def test_merging_neither_hides_damage_nor_stops_at_it(filled):
    flip(path := next(filled.path.glob("segments/values-*/value/c.*")))
    for id_ in filled.ids():
        filled.add_labels(METHOD, [Label(id_, {"homo": 1})])
    assert Store(filled.path).values("homo")[1].tolist() == [1] * 6
    assert [damage.error.path for damage in find_damage(filled)] == [path]


def exported(store, out):
    """What a CSV export holds, as (molecule, column, value), and what it says is lost."""
    losses = export(Store(store.path), out, force=True).losses
    with out.open(newline="") as file:
        rows = list(csv.DictReader(file))
    names = {str(id_): f"m{number}" for number in range(3) for id_ in [chain(number).id]}
    cells = {(names.get(row["name"], row["name"]), *cell) for row in rows for cell in row.items()}
    return {cell for cell in cells if cell[1] not in ("name", "formula") and cell[2]}, losses


def test_after_harm_to_any_one_file_all_whole_segments_are_exported(store, tmp_path):
    store.add(valued({0: 1.5, 1: 2.5}, "a"), source="s")
    backup = shutil.copytree(store.path, tmp_path / "backup")
    store.add(valued({1: 3.5, 2: 4.5}, "b"), source="s")
    by_column = {"a": {("m0", "a", "1.5"), ("m1", "a", "2.5")}}
    by_column["b"] = {("m1", "b", "3.5"), ("m2", "b", "4.5")}
    segments = store.snapshot().state.tables["values"].segments
    held = {entry.name: by_column[column] for entry, column in zip(segments, "ab", strict=True)}
    files = [path.relative_to(store.path) for path in store.path.rglob("*") if path.is_file()]
    assert len(files) > 50
    for number, file in enumerate(sorted(files)):
        path, content = store.path / file, (store.path / file).read_bytes()
        harms = [Path.unlink, flip] if content else [Path.unlink]
        if len(file.parts) > 2:  # a segment's files never change, and both harms end in one error
            harms = [harms[number % 2]]
        elif (backup / file).exists():
            harms.append(partial(shutil.copyfile, backup / file))
        for harm in harms:
            harm(path)
            cells, losses = exported(store, tmp_path / "out.csv")
            assert cells == {c for name, own in held.items() if name not in file.parts for c in own}
            is_needed = file.parts[0] == "segments" and "graph" not in file.parts
            assert [file.parts[1] in loss for loss in losses] == ([True] if is_needed else []), file
            path.write_bytes(content)


@pytest.mark.parametrize("suffix", [".extxyz", ".zarr"])
def test_each_format_exports_around_any_lost_segment(filled, tmp_path, suffix):
    filled.add([chain(7, properties={"late": 1.5})], source="later")
    filled.remove_molecules([chain(0).id])
    for path in sorted(filled.path.glob("segments/*")):
        if suffix == ".zarr" and path.name.startswith(("values", "failures", "forces")):
            continue  # read as for extended XYZ
        path.rename(tmp_path / "aside")
        done = export(Store(filled.path), tmp_path / f"{path.stem}{suffix}")
        assert all(path.name in loss for loss in done.losses)
        if suffix == ".zarr":
            copy = xr.open_zarr(tmp_path / f"{path.stem}{suffix}")
            assert done.losses and copy.late.sum() == 1.5 and copy.gap.sum() == 9.5
            assert np.nansum(np.abs(copy.forces)) == 0.2
        else:
            names = [atoms.info["name"] for atoms in read(tmp_path / f"{path.stem}{suffix}", ":")]
            assert ("m0" in names) == path.name.startswith("history")
            assert len(names) >= 6 or (path.name.startswith("molecules") and len(names) in (1, 5))
        (tmp_path / "aside").rename(path)


def test_a_lost_column_of_text_costs_no_geometry(filled, tmp_path):
    flip(next(filled.path.glob("segments/molecules-*/smiles/c.0")))
    (loss,) = export(filled, tmp_path / "out.extxyz").losses
    assert loss.startswith("the smiles of 6 rows")
    assert len(read(tmp_path / "out.extxyz", ":")) == 6


def test_an_incomplete_export_names_the_loss_and_fails(filled, cli):
    lost = next(filled.path.glob("segments/values-*"))
    shutil.rmtree(lost)
    result = cli("export", "rest.csv")
    assert (result.returncode, result.stdout) == (3, "wrote 6 molecules to rest.csv\n")
    assert lost.name in result.stderr


@pytest.mark.skipif(
    not hasattr(codec_pipeline, "FusedCodecPipeline"), reason="this zarr has only one pipeline"
)
def test_the_fused_codec_pipeline_reads_the_same(original):
    with zarr.config.set({"codec_pipeline.path": "zarr.core.codec_pipeline.FusedCodecPipeline"}):
        assert Store(original.path).ids()[0] == chain(0).id
