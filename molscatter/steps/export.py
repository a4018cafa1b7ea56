"""Copy a store into a format that other programs read."""

from dataclasses import dataclass
from pathlib import Path

from molscatter.errors import MolscatterError, unknown
from molscatter.output.files import check_output
from molscatter.output.progress import progress_bar
from molscatter.storage.exports import FORMATS, Format
from molscatter.storage.records import DamageError
from molscatter.storage.store import Store
from molscatter.storage.upkeep import manifest_losses, salvaged


@dataclass(frozen=True)
class Exported:
    molecules: int
    losses: list[str]
    """In words, what damage to the store has kept out of the export."""


def export(store: Store, out: Path, *, force: bool = False) -> Exported:
    """Write `out` whole or not at all. Of a damaged store, write all that can still be read.

    Args:
        store: What to export.
        out: Its suffix names the format. An unchanged earlier export of this store is replaced,
            but only by a complete one.
        force: Whether to replace any file. A folder that is no such export is never replaced.
    """
    form = FORMATS.get(out.suffix.lower())
    if form is None:
        raise unknown("export format", out.suffix, FORMATS)
    check_output(out, force=force, is_ours=store.receipts.is_ours, is_folder=form.is_folder)
    losses = manifest_losses(store)
    try:
        return _write(store.require_molecules().frozen(), out, form, losses=losses, force=force)
    except DamageError:
        rest, lost = salvaged(store, with_lost_molecules=not form.needs_geometries)
        return _write(rest, out, form, losses=losses + lost, force=force)


def _write(store: Store, out: Path, form: Format, *, losses: list[str], force: bool) -> Exported:
    if losses and out.exists() and not force:
        raise MolscatterError(
            f"the store has lost {losses[0]}, which {out} may still hold; "
            "export the rest under another name, or replace it with --force"
        )
    with store.receipts.replacing(out) as draft, progress_bar("exporting", len(store)) as advance:
        form.write(store, draft, advance)
    return Exported(molecules=len(store), losses=losses)
