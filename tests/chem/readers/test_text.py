"""Encodings, spreadsheets, and the limits on size."""

import gzip
import time

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from molscatter.chem.readers import read_records
from molscatter.chem.readers.formats import text

ATOM = "1\nname={}\nHe 0 0 0\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_text_as_excel_saves_it(one, encoding):
    found = one("a.csv", "name\tsmiles\tbp (°C)\r\nÅ’s café\tO\t100\r\n".encode(encoding))
    assert (found.name, found.properties) == ("Å’s café", {"bp (°C)": 100})


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("aé°α漢😀", min_size=1), min_size=1), st.integers(1, 40))
def test_blocks_cut_no_character(read, monkeypatch, names, block):
    monkeypatch.setattr(text, "BLOCK", block)
    assert [record.name for record in read("a.xyz", "".join(map(ATOM.format, names)))] == names


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Name", "SMILES", "y"],
        ["007", "O", 1.234],
        [],
        ["b", "C", "=1+1"],
        ["c", "N", 2],
    ):
        book.active.append(row)
    book.create_sheet("notes").append(["measured in May"])
    book.save(tmp_path / "a.xlsx")
    first, formula, _ = read_records([tmp_path / "a.xlsx"])
    assert (first.name, first.molecule.properties) == ("007", {"y": 1.234})
    assert "'notes'" in first.value_notes[0]
    assert (formula.position, formula.error[:11]) == ("sheet 'Sheet', row 4", "y is '=1+1'")


@pytest.mark.parametrize("name", ["a.xyz.gz", "a.csv.gz", "a.log.gz"])
def test_one_endless_line_is_refused_at_once(read, name):
    start = time.process_time()
    (record,) = read(name, gzip.compress(b"C" * 2**20) * 4000)
    assert "200,000 characters" in record.error
    assert time.process_time() - start < 5


def test_a_file_that_expands_too_far_is_refused(read, monkeypatch):
    monkeypatch.setattr(text, "FREE_BYTES", 1000)
    assert "expands to over 100 times" in read("a.xyz.gz", gzip.compress(b"\n" * 10**6))[0].error
