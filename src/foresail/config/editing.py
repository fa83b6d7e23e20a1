"""The `edit` section of `foresail.yaml`: what `--edit` cannot learn from the files."""

import re
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, Field

from foresail.model.cluster import CLOUD, Workload
from foresail.model.section import Section


def _path(text: str) -> str:
    if not re.fullmatch(r"(\\.|[^\s.[\]\\])+(\.(\\.|[^\s.[\]\\])+|\[[^]]+\])*", text):
        raise ValueError(f"'{text}' is not a path. Write it like web.resources or spec.pods[web].resources.")
    return text


KeyPath = Annotated[str, AfterValidator(_path)]


class OperatorField(Section):
    """Where an operator's resource holds the sizes of one container."""

    kind: str
    """The kind of the operator's resource."""
    container: str
    """The container's name in the pods."""
    path: KeyPath
    """The field that holds `requests` and `limits`. `[NAME]` picks the item of a list that has that name."""
    workload: str = ""
    """How the operator names the workload: `{name}` is the resource's name, `{LABEL}` one of its labels, and
    `{part}` any text, which `path` may repeat. By default, any workload that the resource owns."""

    def could_name(self, workload: str) -> bool:
        return fnmatchcase(workload, re.sub(r"\{[^}]*\}", "*", self.workload))


_ECK_POD = "podTemplate.spec.containers"
_OPERATORS = (
    ("Prometheus", "prometheus", "spec.resources", ""),
    ("Prometheus", "thanos-sidecar", "spec.thanos.resources", ""),
    ("PrometheusAgent", "prometheus", "spec.resources", ""),
    ("Alertmanager", "alertmanager", "spec.resources", ""),
    ("ThanosRuler", "thanos-ruler", "spec.resources", ""),
    ("Cluster", "postgres", "spec.resources", ""),
    ("Pooler", "pgbouncer", "spec.template.spec.containers[pgbouncer].resources", ""),
    ("KafkaNodePool", "kafka", "spec.resources", "{strimzi.io/cluster}-{name}"),
    ("Kafka", "kafka", "spec.kafka.resources", "{name}-kafka"),
    ("Kafka", "zookeeper", "spec.zookeeper.resources", "{name}-zookeeper"),
    ("Kafka", "topic-operator", "spec.entityOperator.topicOperator.resources", "{name}-entity-operator"),
    ("Kafka", "user-operator", "spec.entityOperator.userOperator.resources", "{name}-entity-operator"),
    ("Kafka", "cruise-control", "spec.cruiseControl.resources", "{name}-cruise-control"),
    (
        "Elasticsearch",
        "elasticsearch",
        f"spec.nodeSets[{{part}}].{_ECK_POD}[elasticsearch].resources",
        "{name}-es-{part}",
    ),
    ("Kibana", "kibana", f"spec.{_ECK_POD}[kibana].resources", "{name}-kb"),
    ("ApmServer", "apm-server", f"spec.{_ECK_POD}[apm-server].resources", "{name}-apm-server"),
)
OPERATORS = tuple(
    OperatorField(kind=kind, container=container, path=path, workload=workload)
    for kind, container, path, workload in _OPERATORS
)
PROXIES = {
    "istio-proxy": ("sidecar.istio.io/proxy", "CPU", "Memory", "CPULimit", "MemoryLimit"),
    "linkerd-proxy": (
        "config.linkerd.io/proxy-",
        "cpu-request",
        "memory-request",
        "cpu-limit",
        "memory-limit",
    ),
    "daprd": ("dapr.io/sidecar-", "cpu-request", "memory-request", "cpu-limit", "memory-limit"),
    "consul-dataplane": (
        "consul.hashicorp.com/sidecar-proxy-",
        *("cpu-request", "memory-request", "cpu-limit", "memory-limit"),
    ),
    "vault-agent": ("vault.hashicorp.com/agent-", "requests-cpu", "requests-mem", "limits-cpu", "limits-mem"),
}
"""By container, how its annotations begin, and how they end for the two requests and the two limits."""


class StatedRelease(Section):
    """A Helm release that no Application or HelmRelease describes. Paths begin at the repository's top."""

    name: str
    """The release's name."""
    namespace: str = ""
    """Where it is installed. By default, anywhere."""
    chart: str = ""
    """The chart's folder or archive, or a name under `charts`."""
    values: list[str] = Field(default_factory=list)
    """Its values files, in the order in which Helm gets them."""


class EditSettings(Section):
    """Settings for `--edit`."""

    environment: str = ""
    """A word or path that marks the files of the measured cluster, such as `prod` or `clusters/eu`."""
    charts: dict[str, str] = Field(default_factory=dict)
    """By chart name, a local folder or archive of a chart that the repository does not hold."""
    releases: tuple[StatedRelease, ...] = ()
    """Helm releases whose chart or values files cannot be told from where they lie."""
    values_paths: dict[str, dict[str, KeyPath]] = Field(default_factory=dict)
    """By workload and then container, the Helm value that holds its `requests` and `limits`."""
    operators: tuple[OperatorField, ...] = ()
    """Operators' fields, which come before the built-in ones."""

    def fields_for(self, workload: Workload, container: str) -> list[OperatorField]:
        """List the operators' fields that may size a container of an owned workload."""
        if not (owner := workload.owner) or owner.kind == CLOUD:
            return []
        fitting = (field for field in (*self.operators, *OPERATORS) if field.container == container)
        return [field for field in fitting if field.kind == owner.kind or field.could_name(workload.name)]

    def indirect(self, workload: Workload) -> frozenset[str]:
        """Name the containers that an edit can size though no manifest has them."""
        if not workload.owner:
            return frozenset(PROXIES)
        names = (container.name for container in workload.template.containers)
        return frozenset(name for name in names if self.fields_for(workload, name))
