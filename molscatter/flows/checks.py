"""What can be refused in a recipe before anything is stored or any server is asked."""

from importlib.util import find_spec

from ase.data import atomic_numbers

from molscatter.chem.dft import planning
from molscatter.chem.dft.basis import element_basis
from molscatter.chem.readers import Units
from molscatter.chem.readers.formats import find_files
from molscatter.errors import MolscatterError
from molscatter.flows.recipe import Recipe
from molscatter.steps.train import check_choice
from molscatter.storage.store import Store


def check(recipe: Recipe, store: Store) -> None:
    if recipe.add:
        find_files(recipe.add.files)
        Units.declared(recipe.add.energy_unit, recipe.add.length_unit)
    elif not recipe.generate:
        store.require_molecules()
    for variant in recipe.labellings:
        planning.check_method(variant.method)
        for symbol in recipe.generate.space.elements if recipe.generate else ():
            element_basis(variant.method.basis, atomic_numbers[symbol])
    if recipe.label.dask and not find_spec("prefect_dask"):
        raise MolscatterError("[label] dask needs prefect-dask; install molscatter's `dask` extra")
    for entry in recipe.train:
        check_choice(entry.preset, entry.model, entry.out, entry.target, entry.delta)
