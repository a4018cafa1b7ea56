"""Files, folders and SMILES become checked molecules, one record at a time."""

from molscatter.chem.readers.reading import read_molecules, read_records
from molscatter.chem.readers.records import Record
from molscatter.chem.readers.remarks import Remarks
from molscatter.chem.readers.units import Units

__all__ = ["Record", "Remarks", "Units", "read_molecules", "read_records"]
