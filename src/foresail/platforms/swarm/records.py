"""What the controller remembers of each service, in configs.

A service's own labels would not do: writing them overwrites its rollback target, and a deploy wipes them.
A config's data is fixed, but its labels can be written conditionally.
"""

import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from foresail.clients.docker import Engine, Object
from foresail.core.sets.promotion import Promotion
from foresail.model.status import Status

ROLE, SERVICE = "foresail.role", "foresail.service"
STATUS, SIZING, ENROLMENT = "foresail.status", "foresail.sizing", "foresail.enrolment"


@dataclass(frozen=True)
class Enrolment:
    """The default labels that a service has been given, at the level that it has earned."""

    labels: dict[str, str] = field(default_factory=dict)
    promotion: Promotion = field(default_factory=Promotion)

    def dump(self) -> str:
        return "" if self == Enrolment() else _ENROLMENT.dump_json(self).decode()


_STATUS, _ENROLMENT = TypeAdapter(Status), TypeAdapter(Enrolment)


def config(name: str, labels: dict[str, str], data: object = None) -> Object:
    return {"Name": name, "Labels": labels, "Data": base64.b64encode(json.dumps(data).encode()).decode()}


def labels_of(config: Object) -> dict[str, str]:
    return config["Spec"].get("Labels") or {}


def read_records(engine: Engine) -> dict[str, dict[str, str]]:
    """Each record's labels, by the id of its service."""
    found = map(labels_of, engine.items("configs", label=[f"{ROLE}=status"]))
    return {labels[SERVICE]: labels for labels in found if SERVICE in labels}


def read_record(engine: Engine, service: str) -> dict[str, str]:
    found = engine.items("configs", name=[f"foresail.status.{service}"])
    return labels_of(found[0]) if found else {}


def write_record(engine: Engine, service: str, label: str, text: str) -> None:
    def change(stored: Object) -> Object:
        return {**stored["Spec"], "Labels": labels_of(stored) | {label: text}}

    if found := engine.items("configs", name=[name := f"foresail.status.{service}"]):
        engine.edit("configs", found[0]["ID"], change)
    else:
        engine.create("configs", config(name, {ROLE: "status", SERVICE: service, label: text}))


def dump_status(status: Status) -> str:
    return _STATUS.dump_json(status).decode()


def status_in(record: Mapping[str, str]) -> Status | None:
    with suppress(ValueError):
        return _STATUS.validate_json(record.get(STATUS, ""))
    return None


def enrolment_in(record: Mapping[str, str]) -> Enrolment:
    with suppress(ValueError):
        return _ENROLMENT.validate_json(record.get(ENROLMENT) or "{}")
    return Enrolment()
