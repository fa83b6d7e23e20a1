"""The contents of `foresail.yaml`: defaults, then what differs by workload."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any, Self, TypeVar, get_args

from pydantic import BaseModel, Field, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from foresail.config.editing import EditSettings
from foresail.forecast.settings import ForecastSettings
from foresail.model.errors import InputError, suggest
from foresail.model.pods import Ref
from foresail.model.section import Risk, Section
from foresail.nodes.prices import PriceSettings
from foresail.scale.settings import ScaleSettings
from foresail.size.settings import SizeSettings

Tree = Mapping[str, Any]
Model = TypeVar("Model", bound=BaseModel)


class WorkloadSettings(Section):
    """Everything that can be set for one workload."""

    risk: Risk = 0.01
    """The share of time that the workload may be short of capacity."""
    scale: ScaleSettings = Field(default_factory=ScaleSettings)
    size: SizeSettings = Field(default_factory=SizeSettings)
    forecast: ForecastSettings = Field(default_factory=ForecastSettings)


class SettingsFile(Section):
    """Settings for foresail."""

    defaults: WorkloadSettings = Field(default_factory=WorkloadSettings)
    """For every workload."""
    workloads: dict[str, WorkloadSettings] = Field(default_factory=dict)
    """By `name`, `namespace/name` or a pattern with `*`. Later patterns win, and a name beats any pattern."""
    prices: PriceSettings = Field(default_factory=PriceSettings)
    edit: EditSettings = Field(default_factory=EditSettings)


@dataclass(frozen=True)
class Settings:
    """Layers of settings, weakest first: defaults, patterns, the workload's name, then overrides."""

    defaults: Tree = field(default_factory=dict)
    workloads: Mapping[str, Tree] = field(default_factory=dict)
    overrides: Tree = field(default_factory=dict)
    prices: PriceSettings = field(default_factory=PriceSettings)
    edit: EditSettings = field(default_factory=EditSettings)
    editing: bool = False
    """Whether the result goes to `--edit`, which can size more containers than a patch can."""

    @classmethod
    def parse(cls, tree: object, origin: str = "settings") -> Self:
        """Settings from the parsed contents of a file."""
        tree = _tidy(tree) or {}
        file = validate(SettingsFile, tree, origin)
        return cls(tree.get("defaults", {}), tree.get("workloads", {}), prices=file.prices, edit=file.edit)

    def override(self, **values: object) -> Self:
        """Return the settings with these values above all others, such as `risk="1%", scale={"min": 2}`.

        None sets nothing.
        """
        overrides = _merge(self.overrides, _tidy(values))
        validate(WorkloadSettings, overrides, "options")
        return replace(self, overrides=overrides)

    def of(self, name: str, found: Tree | None = None) -> WorkloadSettings:
        """One workload's settings. `found` is what its source says of it, and yields to all that was set."""
        return validate(WorkloadSettings, self.tree(name, found), name)

    def tree(self, name: str, found: Tree | None = None) -> Tree:
        """One workload's settings, as they were written."""
        names = (name.rpartition("/")[2], name)
        patterns = [key for key in self.workloads if "*" in key and any(fnmatchcase(n, key) for n in names)]
        tree = _merge(_tidy(found or {}), self.defaults)
        for key in (*patterns, *names):
            tree = _merge(tree, self.workloads.get(key, {}))
        return _merge(tree, self.overrides)

    def asks_for(self, ref: Ref, namespaces: Collection[str]) -> bool:
        """Whether the user named the workload here, or its namespace among `namespaces`."""
        return ref.namespace in namespaces or str(ref) in self.workloads

    def unused(self, names: Iterable[str]) -> list[str]:
        """A note for each workload in the settings that is none of these, since it may be misspelt."""
        known = {spelling for name in names for spelling in (name, name.rpartition("/")[2])}
        return [
            f"The settings for '{key}' match no workload."
            + "".join(f" Did you mean '{name}'?" for name in get_close_matches(key, known, n=1))
            for key in self.workloads
            if key not in known and not ("*" in key and any(fnmatchcase(name, key) for name in known))
        ]


def validate(model: type[Model], tree: object, origin: str) -> Model:
    """The model's value, or one message that names the key and the next step."""
    try:
        return model.model_validate(tree)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(": ".join(filter(None, (origin, place, _explain(model, first))))) from None


def _explain(model: type[BaseModel], error: ErrorDetails) -> str:
    if error["type"] == "extra_forbidden":
        return _unknown_key(model, str(error["loc"][-1]), error["loc"][:-1])
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] in ("model_type", "dict_type"):
        return "expected keys and values, such as 'risk: 1%'."
    return f"{error['msg']}."


def _unknown_key(root: type[BaseModel], key: str, path: tuple[int | str, ...]) -> str:
    model = root
    for part in path:
        if info := _keys(model).get(str(part)):
            model = _section_in(info.annotation) or model
    if homes := [f"'{home}'" for home in _homes(model, key)]:
        return f"unknown key here. Move it under {' or '.join(homes)}."
    return f"unknown key. {suggest(key, _keys(model))}"


def _homes(model: type[BaseModel], key: str) -> list[str]:
    """The sections directly below this one that do have the key."""
    sections = {name: _section_in(info.annotation) for name, info in _keys(model).items()}
    return [name for name, section in sections.items() if section and key in _keys(section)]


def _keys(model: type[BaseModel]) -> dict[str, FieldInfo]:
    return {info.alias or name: info for name, info in model.model_fields.items()}


def _section_in(annotation: object) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _tidy(tree: object) -> Any:
    """Return the tree without empty keys, which set nothing, and with names such as 404 as text."""
    if isinstance(tree, Mapping):
        return {str(key): _tidy(value) for key, value in tree.items() if value is not None}
    return tree


def _merge(weak: Tree, strong: Tree) -> Tree:
    both = {
        key: _merge(weak[key], value) for key, value in strong.items() if _are_trees(weak.get(key), value)
    }
    return {**weak, **strong, **both}


def _are_trees(*values: object) -> bool:
    return all(isinstance(value, Mapping) for value in values)
