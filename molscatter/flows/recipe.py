"""One TOML file that describes a dataset, its method, its models and its schedule."""

import tomllib
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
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

from molscatter.chem.dft import Method
from molscatter.chem.generation.space import Space
from molscatter.density import DENSITY
from molscatter.errors import MolscatterError, unknown
from molscatter.storage.store import Store
from molscatter.workers import DEFAULT_TIMEOUT

QUANTITIES = Method().quantities
BUILT_IN = Path(__file__).with_name("demo.toml")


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
    source: str | None = None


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
    xc: str = Method.xc
    basis: str = Method.basis
    forces: bool = False
    density: bool = False
    skip_unfit: bool = False
    workers: PositiveInt | None = None
    timeout: PositiveFloat = DEFAULT_TIMEOUT
    memory: PositiveFloat | None = None
    dask: str | None = None
    """A Dask scheduler's address."""


class Train(Table):
    target: str = "atomization_energy"
    preset: str | None = None
    model: str | None = None
    folds: int | str | None = None
    out: RecipePath | None = None
    delta: str | None = None

    @property
    def cheap_method(self) -> Method | None:
        """Where `delta` is written as `xc/basis`, and DFT gives the target."""
        xc, _, basis = (self.delta or "").partition("/")
        return Method(xc, basis) if basis and "@" not in xc and self.column in QUANTITIES else None

    @property
    def column(self) -> str:
        return self.target.partition("@")[0]

    def base(self, store: Store) -> str | None:
        return store.label_name(cheap, self.column) if (cheap := self.cheap_method) else self.delta


class Active(Table):
    pool: PositiveInt = 1000
    count: PositiveInt | None = None
    seconds: PositiveFloat | None = None

    @model_validator(mode="after")
    def _has_a_budget(self) -> Self:
        if not self.count and not self.seconds:
            raise MolscatterError("give a budget for each run: count, seconds or both")
        if (self.count or 0) > self.pool:
            raise MolscatterError(f"count {self.count} is more than the pool of {self.pool}")
        return self


class Schedule(Table):
    cron: str | None = None
    interval: Annotated[float, Field(ge=1, le=1e8)] | None = None
    """Seconds."""
    timezone: str = "UTC"

    def __str__(self) -> str:
        return f"at {self.cron} ({self.timezone})" if self.cron else f"every {self.interval:g} s"

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, cron: str) -> str:
        if len(cron.split()) != 5:
            raise MolscatterError(f"{cron!r} needs five fields: minute hour day month weekday")
        try:
            CronSim(cron, datetime.now())
        except CronSimError as error:
            raise MolscatterError(f"{cron!r}: {str(error).lower()}") from None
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


class Recipe(Table):
    add: Add | None = None
    generate: Generate | None = None
    label: Label = Label()
    train: Annotated[list[Train], OneOrMore] = [Train()]
    active: Active | None = None
    schedule: Schedule | None = None

    @model_validator(mode="after")
    def _can_learn(self) -> Self:
        if self.active and not self.generate:
            raise MolscatterError("[active] needs [generate], which says what to draw pools from")
        if self.active and self.generate and self.generate.relax:
            raise MolscatterError("[active] ranks force-field geometries, so it excludes relax")
        if self.active and (len(self.train) != 1 or self.train[0].target not in QUANTITIES):
            raise MolscatterError("[active] needs one [train], whose target is computed by DFT")
        if self.active and (self.train[0].delta or self.train[0].preset in ("scf", "learned")):
            raise MolscatterError("[active] ranks molecules by geometry: no delta, scf or learned")
        return self

    @property
    def method(self) -> Method:
        return Method(self.label.xc, self.label.basis)

    @property
    def labels_everything(self) -> bool:
        """Imported molecules may be many and have values already, so DFT on them is by request."""
        return "label" in self.model_fields_set

    @property
    def runs_dft(self) -> bool:
        return self.labels_everything or self.generate is not None

    @property
    def labellings(self) -> list[Self]:
        """This recipe for each method that it runs, with densities where a model needs them."""
        wanted = {self.method: self.label.density}
        for entry in self.train:
            method = entry.cheap_method or self.method
            needs_density = entry.preset == "scf" or entry.column == DENSITY
            needs_density |= bool(entry.cheap_method and not entry.preset and not entry.model)
            wanted[method] = wanted.get(method, False) or needs_density
        changes = [
            asdict(method)
            | {"density": density, "forces": self.label.forces and method == self.method}
            for method, density in wanted.items()
            if self.runs_dft
        ]
        return [self.model_copy(update={"label": self.label.model_copy(update=c)}) for c in changes]

    def target(self, store: Store, entry: Train) -> str:
        """The recipe's own method, where the store has the property from several sources."""
        if self.runs_dft and entry.target in QUANTITIES:
            return store.label_name(self.method, entry.target)
        if self.runs_dft and entry.target == DENSITY:
            return f"{DENSITY}@{store.label_name(self.method).partition('@')[2]}"
        return entry.target


TABLES: dict[str, type[Table]] = {
    table.__name__.lower(): table for table in (Add, Generate, Label, Train, Active, Schedule)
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
        if homes := [name for name, model in TABLES.items() if key in model.model_fields]:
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
