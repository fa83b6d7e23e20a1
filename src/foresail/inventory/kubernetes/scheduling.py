"""A Kubernetes pod's scheduling rules."""

from collections.abc import Iterator

from foresail.files.fields import Field
from foresail.model.scheduling import (
    EVERYTHING,
    NOTHING,
    Disk,
    HostPort,
    Labels,
    Operator,
    PodTerm,
    Requirement,
    SchedulingRules,
    Selector,
    Spread,
    Toleration,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
OPERATORS: tuple[Operator, ...] = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
DISK_NAMES = {
    "gcePersistentDisk": "pdName",
    "awsElasticBlockStore": "volumeID",
    "iscsi": "iqn",
    "rbd": "image",
}


def rules_from(spec: Field, namespace: str, labels: Labels) -> SchedulingRules:
    affinity = spec["affinity"].only("nodeAffinity", "podAffinity", "podAntiAffinity")
    node, near, far = (
        affinity[key].only(REQUIRED, PREFERRED)[REQUIRED]
        for key in ("nodeAffinity", "podAffinity", "podAntiAffinity")
    )
    selector = Selector.of(spec["nodeSelector"].labels())
    claims = (volume["persistentVolumeClaim"]["claimName"].text() for volume in spec["volumes"])
    return SchedulingRules(
        nodes=tuple(selector & term for term in node_terms(node)),
        tolerations=tuple(map(toleration, spec["tolerations"])),
        affinity=tuple(_pod_term(term, namespace, labels) for term in near),
        anti_affinity=tuple(_pod_term(term, namespace, labels) for term in far),
        spread=tuple(_spreads(spec["topologySpreadConstraints"], namespace, labels)),
        host_ports=tuple(_host_ports(spec)),
        disks=tuple(_disks(spec["volumes"])),
        claims=tuple(filter(None, claims)),
    )


def label_selector(selector: Field) -> Selector:
    """Parse a label selector. An absent selector matches nothing, and an empty one everything."""
    if not selector:
        return NOTHING
    selector.only("matchLabels", "matchExpressions")
    return Selector.of(selector["matchLabels"].labels()) & _expressions(selector["matchExpressions"])


def node_terms(required: Field) -> tuple[Selector, ...]:
    """The alternatives of a node selector, among which an empty one matches nothing."""
    if not required:
        return (EVERYTHING,)
    terms = (
        _expressions(term["matchExpressions"]) & _expressions(term["matchFields"])
        for term in required["nodeSelectorTerms"].needed()
    )
    return tuple(term if term.requirements else NOTHING for term in terms)


def toleration(entry: Field) -> Toleration:
    any_value = entry["operator"].text() == "Exists"
    return Toleration(
        entry["key"].text(), None if any_value else entry["value"].text(), entry["effect"].text()
    )


def _expressions(expressions: Field) -> Selector:
    return Selector(tuple(map(requirement_from, expressions)))


def requirement_from(expression: Field) -> Requirement:
    operator, values = expression["operator"].needed().choice(*OPERATORS), expression["values"]
    if operator in ("Gt", "Lt") and len([value.parsed(int) for value in values]) != 1:
        raise values.error(f"{operator} compares with one whole number. Give exactly one.")
    return Requirement(expression["key"].needed().text(), operator, values.texts())


def _pod_term(term: Field, namespace: str, labels: Labels) -> PodTerm:
    sides: dict[str, Operator] = {"matchLabelKeys": "In", "mismatchLabelKeys": "NotIn"}
    own = tuple(
        Requirement(key, operator, (labels[key],))
        for name, operator in sides.items()
        for key in term[name].texts()
        if key in labels
    )
    others = term["namespaceSelector"]
    return PodTerm(
        label_selector(term["labelSelector"]) & Selector(own),
        term["topologyKey"].needed().text(),
        term["namespaces"].texts() or (() if others else (namespace,)),
        label_selector(others),
    )


def _spreads(constraints: Field, namespace: str, labels: Labels) -> Iterator[Spread]:
    for constraint in constraints:
        if constraint["whenUnsatisfiable"].choice("DoNotSchedule", "ScheduleAnyway") == "DoNotSchedule":
            yield Spread(
                _pod_term(constraint, namespace, labels),
                constraint["maxSkew"].count(1),
                constraint["minDomains"].count(1),
                honor_affinity=constraint["nodeAffinityPolicy"].choice("Honor", "Ignore") == "Honor",
                honor_taints=constraint["nodeTaintsPolicy"].choice("Ignore", "Honor") == "Honor",
            )


def _host_ports(spec: Field) -> Iterator[HostPort]:
    sidecars = [
        init_container
        for init_container in spec["initContainers"]
        if init_container["restartPolicy"].text() == "Always"
    ]
    on_host = spec["hostNetwork"].flag()
    for container in (*sidecars, *spec["containers"]):
        for port in container["ports"]:
            if number := port["hostPort"].count() or (port["containerPort"].count() if on_host else 0):
                address = port["hostIP"].text()
                yield HostPort(number, port["protocol"].text("TCP"), "" if address == "0.0.0.0" else address)


def _disks(volumes: Field) -> Iterator[Disk]:
    for volume in volumes:
        for kind, key in DISK_NAMES.items():
            if disk := volume[kind]:
                shareable = disk["readOnly"].flag() and kind != "awsElasticBlockStore"
                yield Disk("/".join(filter(None, (kind, disk["pool"].text(), disk[key].text()))), shareable)
