"""One TOML file that describes a dataset, its method, its models and its schedule."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from zoneinfo import available_timezones

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from molscatter.chem.generation.space import Space
from molscatter.chem.methods import chosen_method, find_method, is_method_name
from molscatter.chem.methods.contract import LabelMethod
from molscatter.density import DENSITY
from molscatter.errors import MolscatterError, unknown
from molscatter.molecules.declarations import Units
from molscatter.molecules.property_name import PropertyName
from molscatter.molecules.quantity import ATOMIZATION_ENERGY
from molscatter.steps.label import unlabelled
from molscatter.storage.store import Store
from molscatter.workers import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from molscatter.steps.runs import TrainingRequest

BUILT_IN = Path(__file__).with_name("demo.toml")
WHAT_TO_COMPUTE = {"method", "xc", "basis", "forces", "density"}
"""The keys of [label] that ask for labels. The others only say how to run."""


def _beside_recipe(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) and info.context:
        return info.context["folder"] / Path(value).expanduser()
    return value


OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
RecipePath = Annotated[Path, BeforeValidator(_beside_recipe)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Add(Table):
    files: Annotated[list[RecipePath], OneOrMore] = []
    smiles: Annotated[list[str], OneOrMore] = []
    energy_unit: Annotated[list[str], OneOrMore] = []
    length_unit: str | None = None
    map: Annotated[list[str], OneOrMore] = []
    source: str | None = None
    replace: bool = False
    add_hydrogens: bool = False

    @property
    def units(self) -> Units:
        return Units.declared(energies=self.energy_unit, length=self.length_unit, keys=self.map)


class Generate(Table):
    elements: Annotated[list[str], OneOrMore] = list(Space.elements)
    min_heavy: int = Space.min_heavy
    max_heavy: int = Space.max_heavy
    count: PositiveInt = 200
    seed: int = Space.seed
    conformers: int = Space.conformers
    displaced: int = Space.displaced
    temperature: float = Space.temperature
    relax: bool = False

    @property
    def space(self) -> Space:
        fields = self.model_dump(exclude={"elements", "count", "relax"})
        return Space(tuple(",".join(self.elements).split(",")), **fields)

    @model_validator(mode="after")
    def _is_a_space(self) -> Self:
        _ = self.space
        return self


class Label(Table):
    method: str | None = None
    xc: str | None = None
    basis: str | None = None
    forces: bool = False
    density: bool = False
    skip_unfit: bool = True
    workers: PositiveInt | None = None
    timeout: PositiveFloat = DEFAULT_TIMEOUT
    memory: PositiveFloat | None = None
    dask: str | None = None
    """A Dask scheduler's address."""

    @property
    def chosen(self) -> LabelMethod:
        return chosen_method(self.method, xc=self.xc, basis=self.basis)

    @model_validator(mode="after")
    def _names_a_method(self) -> Self:
        _ = self.chosen
        return self


class Train(Table):
    target: str = ATOMIZATION_ENERGY
    preset: str | None = None
    model: str | None = None
    folds: int | str | None = None
    out: RecipePath | None = None
    delta: str | None = None
    from_scratch: bool = False
    start: RecipePath | None = None

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if self.start and self.from_scratch:
            raise MolscatterError("give either start or from_scratch")
        return self

    @property
    def base_method(self) -> LabelMethod | None:
        """The method that `delta` names, if it computes the target's property."""
        if not (self.delta and is_method_name(self.delta)):
            return None
        method = find_method(self.delta)
        return method if self.column in method.quantities else None

    @property
    def column(self) -> str:
        return PropertyName.parse(self.target).column

    def base(self, store: Store) -> str | None:
        """`delta`, as the store spells it."""
        return store.label_name(self.base_method, self.column) if self.base_method else self.delta

    def request(self, store: Store, target: str) -> "TrainingRequest":
        from molscatter.steps.runs import TrainingRequest  # it imports torch

        return TrainingRequest(
            target=target,
            preset=self.preset,
            model=self.model,
            folds=self.folds,
            delta=self.base(store),
            from_scratch=self.from_scratch,
            start=str(self.start) if self.start else None,
        )


class Active(Table):
    candidates: Literal["generated", "store"] | None = None
    pool: PositiveInt = 2000
    batch: PositiveInt | None = None
    count: PositiveInt | None = None
    seconds: PositiveFloat | None = None
    mae: PositiveFloat | None = None
    force_mae: PositiveFloat | None = None
    rehearse: bool = True

    @model_validator(mode="after")
    def _has_a_budget(self) -> Self:
        if not self.count and not self.seconds:
            raise MolscatterError("give a budget for each run: count, seconds or both")
        if (self.batch or 0) > self.pool:
            raise MolscatterError(f"batch {self.batch} is more than the pool of {self.pool}")
        return self


class Dynamics(Table):
    temperature: PositiveFloat = 300
    """K."""
    picoseconds: Annotated[float, Field(gt=0, le=1e4)] = 100
    timestep: Annotated[float, Field(ge=0.01, le=2)] = 1
    """Femtoseconds."""


class Schedule(Table):
    cron: str | None = None
    interval: Annotated[float, Field(ge=1, le=1e8)] | None = None
    """Seconds."""
    timezone: str = "UTC"

    def __str__(self) -> str:
        return f"at {self.cron} ({self.timezone})" if self.cron else f"every {self.interval:g} s"

    @field_validator("cron")
    @classmethod
    def _has_five_fields(cls, cron: str) -> str:
        """Prefect checks the rest, in `checks.check_schedule`."""
        if len(cron.split()) != 5:
            raise MolscatterError(f"{cron!r} needs five fields: minute hour day month weekday")
        return cron

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, zone: str) -> str:
        if zone not in available_timezones():
            raise MolscatterError(f"unknown time zone {zone!r}; write it as in 'Europe/Paris'")
        return zone

    @model_validator(mode="after")
    def _has_one_clock(self) -> Self:
        if (self.cron is None) == (self.interval is None):
            raise MolscatterError("give either cron or interval")
        return self


@dataclass(frozen=True)
class Needed:
    """The labels that a recipe needs by one method."""

    method: LabelMethod
    forces: bool = False
    density: bool = False

    def unlabelled(self, store: Store, ids: ArrayLike | None) -> NDArray[np.int64]:
        return unlabelled(store, self.method, ids=ids, forces=self.forces, density=self.density)


class Recipe(Table):
    add: Add | None = None
    generate: Generate | None = None
    label: Label = Label()
    train: Annotated[list[Train], OneOrMore] = [Train()]
    active: Active | None = None
    dynamics: Dynamics | None = None
    schedule: Schedule | None = None

    @model_validator(mode="after")
    def _can_learn(self) -> Self:
        if not self.active:
            if self.dynamics:
                raise MolscatterError("[dynamics] needs [active], with a budget of labels")
            return self
        if self.dynamics and self.active.candidates:
            raise MolscatterError("with [dynamics], the candidates are its frames; remove that key")
        if self.candidates == "generated" and not self.generate:
            raise MolscatterError("[active] needs [generate] for generated candidates")
        if self.candidates == "generated" and self.generate and self.generate.relax:
            raise MolscatterError("[active] ranks force-field geometries, so it excludes relax")
        if len(self.train) != 1 or self.train[0].target not in self.method.quantities:
            raise MolscatterError(f"[active] needs one [train], of a target from {self.method}")
        (entry,) = self.train
        if entry.preset in ("scf", "learned"):
            raise MolscatterError("[active] ranks molecules by geometry: no scf or learned")
        if entry.delta and not (entry.base_method and entry.base_method.in_process):
            raise MolscatterError("[active] takes only a quick method as delta, such as gfn2-xtb")
        if self.steers_by_forces and not self.method.quantities[entry.target].is_energy:
            raise MolscatterError(f"[dynamics] and force_mae need an energy, not {entry.target}")
        return self

    @property
    def candidates(self) -> str | None:
        """Where active learning finds them: `generated`, `store` or `dynamics`."""
        if not self.active:
            return None
        if self.dynamics:
            return "dynamics"
        return self.active.candidates or ("generated" if self.generate else "store")

    @property
    def steers_by_forces(self) -> bool:
        return bool(self.dynamics or (self.active and self.active.force_mae))

    @property
    def method(self) -> LabelMethod:
        return self.label.chosen

    @property
    def labels_everything(self) -> bool:
        """Imported molecules may be many and have values already, so they get labels by request.

        An empty [label] is a request, since it can mean nothing else.
        """
        if self.candidates in ("store", "dynamics"):
            return self.candidates == "dynamics"
        keys = self.label.model_fields_set
        return "label" in self.model_fields_set and (not keys or bool(keys & WHAT_TO_COMPUTE))

    @property
    def runs_its_method(self) -> bool:
        return self.labels_everything or bool(self.generate or self.active)

    def for_store(self, store: Store) -> Self:
        """Any [label] is a request where nothing else could give the models their targets."""
        if self.runs_its_method or "label" not in self.model_fields_set:
            return self
        own = store.source_of(self.method)
        others = [source for source in store.sources() if source.code != own]
        if any(entry.column in source.counts for entry in self.train for source in others):
            return self
        if not any(entry.target in (*self.method.quantities, DENSITY) for entry in self.train):
            return self
        request = self.label.model_copy(update={"method": str(self.method)})
        return self.model_copy(update={"label": request})

    @property
    def needed(self) -> list[Needed]:
        """For each method that it runs, with densities where a model reads them."""
        methods = {self.method.key: self.method} if self.runs_its_method else {}
        with_density = {self.method.key} if self.label.density else set()
        for entry in self.train:
            base = entry.base_method
            if base and (self.runs_its_method or base.in_process):
                methods.setdefault(base.key, base)
            if entry.preset == "scf" or entry.column == DENSITY:
                with_density.add((base if base and base.has_density else self.method).key)
        return [
            Needed(
                method,
                forces=(self.label.forces or self.steers_by_forces)
                and (key == self.method.key or bool(self.active)),
                density=key in with_density,
            )
            for key, method in methods.items()
        ]

    def target(self, store: Store, entry: Train) -> str:
        """Of several sources, the recipe's method, or else the only one that is no Δ base."""
        if self.runs_its_method and entry.target in self.method.quantities:
            return store.label_name(self.method, entry.target)
        if self.runs_its_method and entry.target == DENSITY:
            source = PropertyName.parse(store.label_name(self.method)).source
            return str(PropertyName(DENSITY, source))
        bases = {store.source_of(each.base_method) for each in self.train if each.base_method}
        rivals = [source for source in store.sources() if entry.target in source.counts]
        others = [source for source in rivals if source.code not in bases]
        if len(rivals) > 1 and len(others) == 1:
            return str(PropertyName(entry.target, others[0].name))
        return entry.target


TABLES: dict[str, type[Table]] = {
    table.__name__.lower(): table
    for table in (Add, Generate, Label, Train, Active, Dynamics, Schedule)
}


def load_recipe(path: Path) -> Recipe:
    """Paths in the recipe count from its folder."""
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeError:
        raise MolscatterError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise MolscatterError(f"{path} is not valid TOML: {error}") from None
    if not content:
        raise MolscatterError(f"{path} is empty; a recipe needs a table such as [generate]")
    try:
        return Recipe.model_validate(content, context={"folder": path.absolute().parent})
    except ValidationError as error:
        raise MolscatterError(f"{path}: {_explain(error.errors()[0])}") from None


def _explain(error: Any) -> str:
    names = [part for part in error["loc"] if isinstance(part, str)][:2]
    if error["type"] == "extra_forbidden":
        *table, key = names
        where = f" in [{table[0]}]" if table else ""
        homes = [name for name, model in TABLES.items() if key in model.model_fields]
        if homes:
            return f"the key {key!r}{where} belongs under [{'] or ['.join(homes)}]"
        keys = TABLES[table[0]].model_fields if table else TABLES
        return str(unknown(f"key{where}:" if table else "table", key, keys))
    where = " ".join([f"[{names[0]}]", *names[1:]]) + ": " if names else ""
    if error["type"] == "value_error":
        return f"{where}{error['ctx']['error']}"
    wanted = {"model_type": "should be a table", "is_instance_of": "should be a path in quotes"}
    rule = wanted.get(error["type"], error["msg"].removeprefix("Input "))
    if isinstance(error["input"], str) and error["type"] in ("int_type", "float_type", "bool_type"):
        rule += ", without quotes"
    return f"{where}{error['input']!r} {rule}"
