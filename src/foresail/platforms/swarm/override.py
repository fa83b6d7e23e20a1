"""A stack file to deploy after the user's own, so that the deploy keeps the counts and sizes foresail set."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from foresail.clients.docker import Engine, Object
from foresail.config.labels import parse_labels
from foresail.core.resizing.state import Sizes, sizes_of
from foresail.files.fields import Field
from foresail.inventory.swarm.stack import services_from
from foresail.model.errors import InputError
from foresail.model.pods import CPU
from foresail.platforms.swarm.declared import DECLARED, declared_sizes, dump_declared, is_same, live_sizes
from foresail.platforms.swarm.records import read_records
from foresail.platforms.swarm.resizer import resize_state_in
from foresail.platforms.swarm.services import Service, read_services

_SIDES = {"reservations": "request", "limits": "limit"}
_VARIABLE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)(?:(:?)([-?+])([^}]*))?\})")


class Override(NamedTuple):
    tree: Object
    notes: list[str]
    """What is kept, and what the files have changed on purpose."""


def read_override(
    engine: Engine, stack: str, files: Sequence[Field], environment: Mapping[str, str]
) -> Override:
    records = read_records(engine)
    return override_for(stack, files, environment, read_services(engine, records), records)


def override_for(
    stack: str,
    files: Sequence[Field],
    environment: Mapping[str, str],
    services: Sequence[Service],
    records: Mapping[str, Mapping[str, str]],
) -> Override:
    """Name only services that are both in the files and running, since any other would lack its image."""
    version = files[0]["version"].value  # Docker refuses files whose versions differ
    result = Override(({"version": version} if version else {}) | {"services": {}}, [])
    running = {service.name: service for service in services}
    for name in dict.fromkeys(name for file in files for name, _ in file["services"].entries()):
        if service := running.get(f"{stack}_{name}"):
            deploy, notes = _kept(service, records.get(service.id, {}), files, name, environment)
            result.tree["services"] |= {name: {"deploy": deploy}} if deploy else {}
            result.notes.extend(f"{service.name}: {note}" for note in notes)
    if not any(name.startswith(f"{stack}_") for name in running):
        result.notes.append(f"No service of the stack {stack} runs. Unless it is new, check its name.")
    return result


def _kept(
    service: Service,
    record: Mapping[str, str],
    files: Sequence[Field],
    name: str,
    environment: Mapping[str, str],
) -> tuple[Object, list[str]]:
    written = _merged([file["services"][name]["deploy"] for file in files])
    try:
        labels = _filled(written["labels"], environment)
        deployed = replace(service, raw=service.raw | {"Spec": service.raw["Spec"] | {"Labels": labels}})
        spec = deployed.spec if deployed.takes_defaults else parse_labels(labels)
    except InputError as error:  # the controller leaves it alone, but its last count beats the file's
        spec, notes = service.spec, [f"the controller will refuse its {error}"]
    else:
        notes = []
    scaled = spec.stage != "observe" and not service.keeps_data
    if not (scaled or spec.sizing.mode == "Auto"):
        return {}, notes
    only = {"services": {name: {"deploy": _filled(written, environment)}}}
    (stated,) = services_from(Field(only, files[-1].origin))
    deploy: Object = {}
    # A count of zero is a person's, in the file or on the service, and the controller takes it for a pause.
    if scaled and stated.kind == "Service" and stated.replicas and service.count:
        deploy["replicas"] = service.count
        notes.append(f"keeps the count of {service.count}.")
    if spec.sizing.mode == "Auto":
        asked, sizes = sizes_of(stated.template), []
        before = declared_sizes(service, resize_state_in(record))
        for new, old, live in zip(asked, before, live_sizes(service), strict=True):
            sizes.append(live if is_same(new, old) else new)
            if not is_same(new, old):
                notes.append(f"the file changes {new.resource} from {old} to {new}.")
            elif not is_same(new, live):
                notes.append(f"keeps {live.resource} at {live}.")
        if not all(map(is_same, sizes, asked)):
            deploy["resources"] = _resources(tuple(sizes), written["resources"])
            deploy["labels"] = {DECLARED: dump_declared(asked)}
    return deploy, notes


def _merged(deploys: Sequence[Field]) -> Object:
    """Join what matters here as Docker does, which replaces `reservations` and `limits` whole."""
    merged: Object = {"labels": {}, "resources": {}}
    for deploy in deploys:
        merged |= {key: deploy[key].value for key in ("mode", "replicas") if deploy[key]}
        merged["resources"] |= {side: entry.value for side, entry in deploy["resources"].entries() if entry}
        labels = deploy["labels"]
        listed = isinstance(labels.value, list)
        merged["labels"] |= (
            dict(text.partition("=")[::2] for text in labels.texts()) if listed else labels.labels()
        )
    return merged


def _filled(value: Any, environment: Mapping[str, str]) -> Any:
    """Put the environment's variables in, as `docker stack deploy` will."""

    def fill(match: re.Match[str]) -> str:
        bare, braced, colon, sign, text = match.groups()
        found = environment.get(bare or braced) if bare or braced else "$"
        given = bool(found) if colon else found is not None
        if sign == "+":
            return text if given else ""
        return text if sign == "-" and not given else found or ""

    if isinstance(value, dict):
        return {key: _filled(item, environment) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, environment) for item in value]
    return _VARIABLE.sub(fill, value) if isinstance(value, str) else value


def _resources(sizes: Sizes, written: Object) -> Object:
    """Repeat the file's other keys, such as `pids`, which would be lost otherwise."""
    resources = {side: dict(written.get(side, {})) for side in _SIDES}
    for side, attribute in _SIDES.items():
        for size in sizes:
            key, places = ("cpus", 9) if size.resource == CPU else ("memory", 0)
            if (amount := getattr(size, attribute)) or key in resources[side]:
                resources[side][key] = f"{amount:.{places}f}"
    return {side: amounts for side, amounts in resources.items() if amounts}
