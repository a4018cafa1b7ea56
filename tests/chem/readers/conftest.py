import pytest

from molscatter.chem.readers import Units, read_records


@pytest.fixture
def read(tmp_path):
    """The records of a file with that name and content."""

    def run(name, content, energy=(), length=None, keys=(), add_hydrogens=False):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        units = Units.declared(energy, length, keys)
        return list(read_records([path], units=units, add_hydrogens=add_hydrogens))

    return run


@pytest.fixture
def one(read):
    """The molecule of a file that holds one, and a good one."""

    def run(*arguments, **units):
        (record,) = read(*arguments, **units)
        assert record.error == ""
        return record.molecule

    return run
