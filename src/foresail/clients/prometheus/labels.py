"""Which workload, pod and container a Prometheus series is about."""

import re

from foresail.model.pods import Owner
from foresail.model.scheduling import Labels

SWARM_SERVICE = "container_label_com_docker_swarm_service_name"
SWARM_TASK = "container_label_com_docker_swarm_task_name"
NAMING = ("workload", "deployment", "statefulset", "daemonset", SWARM_SERVICE)
LOOSELY_NAMING = ("service", "app", "job")

EXPORTED = {name: f"exported_{name}" for name in ("namespace", "pod", "container", "node")}
"""Without `honor_labels`, a scrape renames the labels that clash with those of the exporter's own pod."""
STANDALONE = {
    "namespace": "container_label_io_kubernetes_pod_namespace",
    "pod": "container_label_io_kubernetes_pod_name",
    "container": "container_label_io_kubernetes_container_name",
}
"""The labels of a cAdvisor that runs outside the kubelet."""

_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"  # Kubernetes leaves out vowels, so that no suffix is a word
_POD_NAMES = (
    ("Deployment", re.compile(rf"(.+)-{_RANDOM}{{6,10}}-{_RANDOM}{{5}}")),
    ("CronJob", re.compile(rf"(.+)-[0-9]{{8,10}}-{_RANDOM}{{5}}")),
    ("", re.compile(rf"(.+)-{_RANDOM}{{5}}")),
    ("StatefulSet", re.compile(r"(.+)-[0-9]{1,4}")),
)


def owner_by_name(pod: str) -> Owner:
    """The owner that a pod's name suggests, for when nothing records it."""
    for kind, pattern in _POD_NAMES:
        if match := pattern.fullmatch(pod):
            return Owner(kind, match[1])
    return Owner("", pod)


def as_exported(labels: Labels) -> Labels:
    """The labels with `namespace`, `pod` and so on naming what is measured, and not what measures it."""
    renamed = {
        name: labels[other] for name, other in (*EXPORTED.items(), *STANDALONE.items()) if other in labels
    }
    return {**labels, **renamed} if renamed else labels


def workload_name(labels: Labels) -> str | None:
    """The workload that a series' labels name."""
    by_pod = owner_by_name(labels["pod"]).name if labels.get("pod") else None
    return next(filter(None, (*map(labels.get, NAMING), by_pod, *map(labels.get, LOOSELY_NAMING))), None)
