"""Files, folders and SMILES become checked molecules, one record at a time."""

from molscatter.chem.readers.reading import from_rdkit, from_smiles, read_molecules, read_records
from molscatter.chem.readers.records import Record
from molscatter.chem.readers.remarks import Remarks
from molscatter.molecules.declarations import Units

__all__ = [
    "Record",
    "Remarks",
    "Units",
    "from_rdkit",
    "from_smiles",
    "read_molecules",
    "read_records",
]
