"""Tells the user of bad records as they come, and of what was assumed, once for each kind."""

from collections import Counter

from molscatter.chem.readers.records import Record
from molscatter.errors import MolscatterError
from molscatter.output.progress import say

MAX_NOTES = 10_000  # kinds of them; a file may invent a key in every record


class Remarks:
    """Counts the records, and says what there is to say of them on stderr."""

    def __init__(self) -> None:
        self.records = 0
        self.rejected = 0
        self._held = ""
        self._notes: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def accept(self, record: Record, *, with_values: bool = False) -> None:
        """Counts a good record. `with_values` is for those who use its properties too."""
        self.records += 1
        self._release()
        for note in record.notes + record.value_notes if with_values else record.notes:
            if note not in self._notes:
                if len(self._notes) >= MAX_NOTES:
                    note = "there is more of the same"
                formula = f", {record.molecule.formula}" if record.molecule else ""
                self._first.setdefault(note, record.name + formula)
            self._notes[note] += 1

    def reject(self, record: Record, cause: str) -> None:
        """Names a bad record."""
        self.records += 1
        self.rejected += 1
        self._release()
        self._held = f"{record.where}: {cause}"
        if self.records > 1:
            self._release()

    def finish(self) -> None:
        """Raises if no record was good. The fault of a lone record is then the only message."""
        if self.rejected == self.records:
            raise MolscatterError(self._held or f"none of the {self.records} records can be used")
        for note, count in self._notes.items():
            others = f" and {count - 1} more" if count > 1 else ""
            say(f"note: {note} [{self._first[note]}{others}]")

    def _release(self) -> None:
        if self._held:
            say(f"skipped {self._held}")
            self._held = ""
