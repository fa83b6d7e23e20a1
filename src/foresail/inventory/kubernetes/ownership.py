"""Who writes a workload's spec and would revert an edit: an operator, or the cloud.

Helm, Argo CD and Flux are no owners. They apply what is in Git, which is where a patch goes.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from foresail.files.fields import Field
from foresail.inventory.kubernetes.metadata import controller_of, marks_of
from foresail.model.cluster import CLOUD, WORKLOAD_KINDS, Node, Workload
from foresail.model.pods import Owner
from foresail.model.scheduling import label


class Cloud(NamedTuple):
    """How a provider marks what it manages. All but `marks` are patterns of whole names."""

    name: str
    marks: tuple[str, ...]
    field_managers: str
    namespaces: str
    add_ons: str
    """Its own workloads in kube-system."""
    nodes: str
    """A node's name, or the key of one of its labels."""


CLOUDS = (
    Cloud(
        "EKS",
        ("eks.amazonaws.com/component",),
        "eks",
        "amazon-guardduty|aws-observability",
        "aws-node|eks-(pod-identity|node-monitoring)-agent",
        r"eks[._]amazonaws[._]com[/_].*|fargate-ip-.*",
    ),
    Cloud(
        "GKE",
        ("components.gke.io/component-name", "components.gke.io/layer"),
        "",
        "gke-(managed-.*|gmp-system|system|connect|mcs)|gmp-system",
        r".*-gke(-.*)?|gke-.*|pdcsi-node|netd|anetd|l7-default-backend",
        r"gk[e3]-.*|cloud[._]google[._]com[/_]gke.*",
    ),
    Cloud(
        "AKS",
        ("kubernetes.azure.com/managedby",),
        "",
        "aks-(command|istio-(system|ingress|egress))|app-routing-system",
        "ama-(logs|metrics).*|azure-(cns|ip-masq-agent|npm|policy.*)|csi-azure(disk|file)-node.*",
        r"aks-.*-vmss\w+|kubernetes[._]azure[._]com[/_].*",
    ),
    Cloud("OpenShift", (), "cluster-version-operator", "openshift-.*", "", r"node[._]openshift[._]io[/_].*"),
)
_COMMON_ADD_ONS = re.compile(r"(coredns|kube-dns|konnectivity-agent)(-autoscaler)?|kube-proxy")
_DEPLOYERS = ("HelmRelease", "HelmChart", "Kustomization", "ApplicationSet")

_NAMING_LABELS = {
    "operator.prometheus.io/name": "Prometheus",
    "strimzi.io/cluster": "Kafka",
    "cnpg.io/cluster": "Cluster",
    "elasticsearch.k8s.elastic.co/cluster-name": "Elasticsearch",
    "postgres-operator.crunchydata.com/cluster": "PostgresCluster",
    "serving.knative.dev/revision": "Revision",
}
"""The labels in which operators name their resource, and its kind."""
_SHAPES: tuple[tuple[str, str, set[str]], ...] = (
    ("Prometheus", r"prometheus-(.+?)(?:-shard-\d+)?", {"prometheus", "config-reloader"}),
    ("PrometheusAgent", r"prom-agent-(.+?)(?:-shard-\d+)?", {"prometheus", "config-reloader"}),
    ("Alertmanager", r"alertmanager-(.+)", {"alertmanager", "config-reloader"}),
    ("ThanosRuler", r"thanos-ruler-(.+)", {"thanos-ruler", "config-reloader"}),
    ("VMAgent", r"vmagent-(.+)", {"vmagent", "config-reloader"}),
    ("VMAlert", r"vmalert-(.+)", {"vmalert", "config-reloader"}),
    ("VMSingle", r"vmsingle-(.+)", {"vmsingle"}),
    ("VMCluster", r"vm(?:select|insert|storage)-(.+)", set()),
    ("Elasticsearch", r"(.+)-es-.+", {"elasticsearch"}),
    ("Kibana", r"(.+)-kb", {"kibana"}),
    ("Kafka", r"(.+)-entity-operator", set()),
    ("RabbitmqCluster", r"(.+)-server", {"rabbitmq"}),
    ("MongoDBCommunity", r"(.+)", {"mongod", "mongodb-agent"}),
    ("PostgresCluster", r"(.+)-[^-]+-\w{4}", {"database", "replication-cert-copy"}),
    ("OpenTelemetryCollector", r"(.+)-collector", {"otc-container"}),
    ("Revision", r"(.+)-deployment", {"queue-proxy"}),
)
"""The kind of an operator's resource, how it names its workloads after it, and the containers they have."""


def cloud_of(nodes: Iterable[Node]) -> str:
    """The provider that runs the cluster, if its nodes tell."""
    names = {name for node in nodes for name in (node.name, *node.labels)}
    return next((cloud.name for cloud in CLOUDS if any(re.fullmatch(cloud.nodes, n) for n in names)), "")


def owner_of(workload: Workload, thing: Field, cloud: str) -> Owner | None:
    """Find the operator or provider that manages a workload.

    Series seldom show a workload's ownerReferences, so for them the operators' conventions count too.
    """
    if provider := _provider(workload, thing, cloud):
        return Owner(CLOUD, provider)
    controller = controller_of(thing)
    if controller and controller.kind not in WORKLOAD_KINDS and not _is_deployer(thing, controller.kind):
        return Owner(controller.kind, controller.name)
    for reference in thing["metadata"]["ownerReferences"]:
        # Some operators do not mark themselves as the controller. An Application only groups objects.
        group, kind = reference["apiVersion"].text().rpartition("/")[0], reference["kind"].text()
        if (
            "." in group
            and kind not in (*WORKLOAD_KINDS, *_DEPLOYERS, "Application")
            and not group.endswith(".k8s.io")
        ):
            return Owner(kind, reference["name"].text())
    if name := label(workload.labels, "olm.owner"):
        return Owner(label(workload.labels, "olm.owner.kind") or "ClusterServiceVersion", name)
    return _by_labels(workload) or (_by_shape(workload) if workload.from_pod else None)


def _provider(workload: Workload, thing: Field, running_on: str) -> str:
    marks = {**workload.template.labels, **marks_of(thing)}
    managers = [
        managed_field["manager"].text()
        for managed_field in thing["metadata"]["managedFields"]
        if managed_field["manager"].value
    ]
    in_system = workload.namespace == "kube-system"
    for cloud in CLOUDS:
        if (
            any(label(marks, key) for key in cloud.marks)
            or any(re.fullmatch(cloud.field_managers, manager) for manager in managers)
            or re.fullmatch(cloud.namespaces, workload.namespace)
            or (in_system and re.fullmatch(cloud.add_ons, workload.name))
        ):
            return cloud.name
    if label(marks, "addonmanager.kubernetes.io/mode") == "Reconcile":
        return running_on or "add-on manager"
    return running_on if in_system and _COMMON_ADD_ONS.fullmatch(workload.name) else ""


def _is_deployer(thing: Field, kind: str) -> bool:
    groups = {
        owner_reference["apiVersion"].text().partition("/")[0]
        for owner_reference in thing["metadata"]["ownerReferences"]
    }
    return kind in _DEPLOYERS or (kind == "Application" and "argoproj.io" in groups)


def _by_labels(workload: Workload) -> Owner | None:
    labels = {**workload.template.labels, **workload.labels}
    for key, kind in _NAMING_LABELS.items():
        if name := label(labels, key):
            return Owner(label(labels, "strimzi.io/kind") or kind, name)
    return None


def _by_shape(workload: Workload) -> Owner | None:
    containers = {container.name for container in workload.template.containers}
    for kind, pattern, expected in _SHAPES:
        if expected <= containers and (named := re.fullmatch(pattern, workload.name)):
            return Owner(kind, named[1])
    manager = label({**workload.template.labels, **workload.labels}, "app.kubernetes.io/managed-by")
    return Owner("operator", manager) if manager.lower().endswith("operator") else None
