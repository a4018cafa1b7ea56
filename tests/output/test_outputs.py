"""Pictures, cubes and reports replace only their own unchanged predecessors."""

from pathlib import Path

import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from typer.testing import CliRunner

from molscatter import MolscatterError, load_densities
from molscatter.cli import app
from molscatter.output.files import replacing
from molscatter.reports import pictures
from molscatter.steps.cubes import LEARNED, write_cube


def test_a_picture_that_was_drawn_on_is_the_users(tmp_path):
    path = tmp_path / "curve.png"
    pictures.save_picture(pictures.Figure((1, 1)), path)
    pictures.check_picture_path(path)
    with Image.open(path) as image:
        kept = PngInfo()
        kept.add_text("Software", image.info["Software"])
        image.putpixel((0, 0), (1, 2, 3, 255))
        image.save(path, pnginfo=kept)
    with pytest.raises(MolscatterError, match="--force"):
        pictures.check_picture_path(path)
    pictures.check_picture_path(path, force=True)


def test_a_cube_that_was_edited_is_the_users(tmp_path):
    (water,) = load_densities(Path(__file__).parents[1] / "storage" / "format-1-densities").values()
    path = tmp_path / "water.cube"
    for _ in range(2):
        write_cube(water, path, kind=LEARNED, spacing=0.4)
    path.write_text(path.read_text().replace("e-0", "e-1", 1))
    with pytest.raises(MolscatterError, match="--force"):
        write_cube(water, path, kind=LEARNED, spacing=0.4)
    write_cube(water, path, kind=LEARNED, spacing=0.4, force=True)


def test_a_report_does_not_replace_a_web_page(tmp_path):
    (tmp_path / "index.html").write_text("<h1>Our group</h1>")
    arguments = ["report", "--out", str(tmp_path / "index.html"), "--store", str(tmp_path / "s")]
    assert "--force" in str(CliRunner().invoke(app, arguments).exception)


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "file")
    with replacing(tmp_path / "link") as draft:
        draft.write_text("new")
    assert (tmp_path / "file").read_text() == "new"
