"""Copy a store into a format that other programs read."""

from pathlib import Path

from molscatter.errors import MolscatterError, unknown
from molscatter.output.files import replacing
from molscatter.output.progress import progress_bar
from molscatter.storage.exports import FORMATS
from molscatter.storage.segment import sync
from molscatter.storage.store import Store


def export(store: Store, out: Path, force: bool = False) -> int:
    """Write `out` whole or not at all, and return the number of molecules.

    An earlier export is replaced. Any other file needs `force`; any other folder is refused.
    """
    if (form := FORMATS.get(out.suffix.lower())) is None:
        raise unknown("export format", out.suffix, FORMATS)
    store, target = store.require_molecules().frozen(), out.resolve()
    if not target.parent.is_dir():
        raise MolscatterError(f"cannot write {out}: there is no folder {out.parent}")
    is_zarr = form is FORMATS[".zarr"]
    if target.is_dir():
        if not is_zarr or (any(target.iterdir()) and not form.is_ours(store, target)):
            raise MolscatterError(f"{out} is a folder and not an export; choose another name")
    elif target.exists() and not target.is_file():
        raise MolscatterError(f"{out} is not a regular file; choose another name")
    elif target.exists() and target.stat().st_size and not force:
        imported = str(target) in store.snapshot().column("inputs", "path").tolist()
        if imported or not form.is_ours(store, target):
            raise MolscatterError(
                f"{out} exists and is not an export of this store; "
                "choose another name, or replace it with --force"
            )
    with replacing(target) as draft, progress_bar("exporting", len(store)) as advance:
        form.write(store, draft, advance)
        for path in [*draft.rglob("*"), draft]:
            sync(path)
        if is_zarr and target.exists():
            target.rename(draft.with_suffix(".old"))  # a rename cannot replace a full folder
    return len(store)
