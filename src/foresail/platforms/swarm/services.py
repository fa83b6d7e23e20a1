"""A service, as the Docker API gives it."""

import copy
import functools
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from foresail.clients.docker import Engine, Object
from foresail.config.labels import DISPOSABLE, IGNORE, LOCAL_DATA, PAUSED, own, parse_labels
from foresail.config.spec import Spec
from foresail.controller.platform import says_yes
from foresail.files.fields import Field
from foresail.inventory.swarm import local_data
from foresail.model.errors import InputError
from foresail.model.status import Condition
from foresail.platforms.swarm.metrics.addresses import check_addresses
from foresail.platforms.swarm.records import Enrolment, enrolment_in

NEXT = "foresail.next"
"""The label of the node that is to take the next task."""
PREFERENCE = {"Spread": {"SpreadDescriptor": f"node.labels.{NEXT}"}}
UNDO = "foresail-undo"
"""While a task is being singled out for removal, this label holds the parts of the spec to put back."""


@dataclass(frozen=True)
class Service:
    raw: Object
    enrolment: Enrolment = field(default_factory=Enrolment)

    @property
    def id(self) -> str:
        return str(self.raw["ID"])

    @property
    def name(self) -> str:
        return str(self.raw["Spec"]["Name"])

    @property
    def labels(self) -> dict[str, str]:
        return self.raw["Spec"].get("Labels") or {}

    @property
    def count(self) -> int | None:
        """Return its replicas, or None for a global service or a job."""
        replicated = self.raw["Spec"]["Mode"].get("Replicated")
        return None if replicated is None else int(replicated.get("Replicas", 1))

    @property
    def update(self) -> str:
        """The state of its last update. Any write clears it."""
        return str(self.raw.get("UpdateStatus", {}).get("State", ""))

    @property
    def halted(self) -> bool:
        return self.update in ("paused", "rollback_paused")

    @property
    def rolling(self) -> bool:
        return self.update in ("updating", "rollback_started")

    @property
    def updating(self) -> bool:
        return self.rolling or self.halted or UNDO in self.labels

    @property
    def paused(self) -> bool:
        return says_yes(self.labels.get(PAUSED, "no"))

    @property
    def keeps_data(self) -> str:
        """Why its tasks must not be moved, copied or removed. Empty if they may be."""
        if self.labels.get(LOCAL_DATA, "").strip() == DISPOSABLE:
            return ""
        return local_data(Field(self.raw["Spec"]["TaskTemplate"], "Swarm"))

    @property
    def has_settings(self) -> bool:
        """Whether its own labels say what foresail is to do. They then replace the defaults whole."""
        return bool(own(self.labels).keys() - {PAUSED, IGNORE, LOCAL_DATA})

    @property
    def takes_defaults(self) -> bool:
        return self.count is not None and not (self.has_settings or says_yes(self.labels.get(IGNORE, "no")))

    @property
    def opted_in(self) -> bool:
        return bool(own(self.labels).keys() - {IGNORE} or self._defaults)

    @property
    def revision(self) -> str:
        return f"{self.id}/{digest(self._settings)}"

    @property
    def spec(self) -> Spec:
        return _parse(self._settings)[0]

    @property
    def problem(self) -> Condition | None:
        if self.count is None:
            return Condition("Ready", False, "NotReplicated", "Only a replicated service has a count to set.")
        return _parse(self._settings)[1]

    @property
    def _settings(self) -> tuple[tuple[str, str], ...]:
        labels = self._defaults | own(self.labels)
        return tuple(sorted(label for label in labels.items() if label[0] not in (PAUSED, IGNORE)))

    @property
    def _defaults(self) -> dict[str, str]:
        return self.enrolment.labels if self.takes_defaults else {}

    def draft(self, count: int | None = None) -> Object:
        """Its spec to edit, with every field that foresail does not know."""
        return with_count(self.raw["Spec"], count)


def read_services(engine: Engine, records: Mapping[str, Mapping[str, str]]) -> list[Service]:
    """List the services, each with the default labels that its record holds."""
    return [Service(raw, enrolment_in(records.get(raw["ID"], {}))) for raw in engine.items("services")]


def with_count(spec: Object, count: int | None) -> Object:
    """Copy a spec, with this count of replicas."""
    spec = copy.deepcopy(spec)
    if count is not None and "Replicated" in spec["Mode"]:
        spec["Mode"]["Replicated"]["Replicas"] = count
    return spec


def undone(spec: Object) -> Object:
    """Copy a spec, without what singling out a task has changed in it."""
    spec = copy.deepcopy(spec)
    if stored := (spec.get("Labels") or {}).pop(UNDO, None):
        with suppress(ValueError, KeyError, TypeError):  # anyone can write a label
            before = json.loads(stored)
            parts = before["Placement"], before["UpdateConfig"]
            if all(isinstance(part, dict | None) for part in parts):
                spec["TaskTemplate"]["Placement"], spec["UpdateConfig"] = parts
    return spec


def without_preference(spec: Object) -> Object:
    """Copy a spec, without the spread preference that host choice adds."""
    task = (spec := copy.deepcopy(spec))["TaskTemplate"]
    placement = task["Placement"] = task.get("Placement") or {}
    placement["Preferences"] = [
        preference for preference in placement.get("Preferences") or () if preference != PREFERENCE
    ]
    return spec


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@functools.lru_cache(maxsize=4096)
def _parse(labels: tuple[tuple[str, str], ...]) -> tuple[Spec, Condition | None]:
    try:
        spec = parse_labels(dict(labels))
        check_addresses(spec.signals)
        return spec, None
    except InputError as error:
        return Spec(), Condition("Ready", False, "InvalidSpec", str(error))
