"""What can be refused in a recipe before anything is stored or any server is asked."""

from importlib.util import find_spec

from ase.data import atomic_numbers

from molscatter.chem.dft.basis import element_basis
from molscatter.chem.readers import Units
from molscatter.chem.readers.formats import find_files
from molscatter.density import DENSITY
from molscatter.errors import MolscatterError
from molscatter.flows.recipe import Recipe
from molscatter.steps.train import check_choice
from molscatter.steps.train_density import is_density
from molscatter.storage.store import Store


def check(recipe: Recipe, store: Store) -> None:
    if recipe.add:
        find_files(recipe.add.files)
        Units.declared(recipe.add.energy_unit, recipe.add.length_unit)
    elif not recipe.generate:
        store.require_molecules()
    for variant in recipe.labellings:
        variant.method.check()
        for symbol in recipe.generate.space.elements if recipe.generate else ():
            element_basis(variant.method.basis, atomic_numbers[symbol])
    if recipe.label.dask and not find_spec("prefect_dask"):
        raise MolscatterError("[label] dask needs prefect-dask; install molscatter's `dask` extra")
    has_operator = any(is_density(target) for target in store.current_runs())
    methods = {str(variant.method) for variant in recipe.labellings}
    methods |= {source["name"] for source in store.sources()}
    for entry in recipe.train:
        has_operator |= is_density(entry.target)
        if entry.preset == "learned" and not has_operator:
            raise MolscatterError(f"the preset 'learned' needs an earlier [[train]] of {DENSITY}")
        for name in (entry.target, entry.delta or ""):
            if "/" in (source := name.partition("@")[2]) and not methods >= {*source.split(",")}:
                raise MolscatterError(f"{name}: neither the store nor the recipe has {source}")
        check_choice(entry.preset, entry.model, entry.out, entry.target, entry.delta)
