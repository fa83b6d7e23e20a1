"""A cluster from Kubernetes objects, whether they came from files or from the API server."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from foresail.model.cluster import Cluster, Node, Workload
from foresail.model.cluster_pods import Pod, Ref
from foresail.model.cluster_policies import Hpa, LimitRange
from foresail.model.cluster_rules import Toleration
from foresail.model.errors import suggest
from foresail.sources.cluster import nodes, pods, policies
from foresail.sources.cluster.fields import Field
from foresail.sources.cluster.policies import identity

WORKLOAD_KINDS = (
    *("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"),
    *("Rollout", "DeploymentConfig", "Job", "CronJob"),
)
KINDS = (
    *WORKLOAD_KINDS,
    *(
        "Pod",
        "Node",
        "CSINode",
        "Namespace",
        "HorizontalPodAutoscaler",
        "PodDisruptionBudget",
        "ResourceQuota",
    ),
    *("LimitRange", "PersistentVolumeClaim", "PersistentVolume", "StorageClass", "RuntimeClass", "ConfigMap"),
)
BUILT_IN_GROUPS = ("", "apps", "batch", "extensions", "autoscaling", "policy")
GROUPS = (*BUILT_IN_GROUPS, "argoproj.io", "apps.openshift.io")
UNREAD = "custom resource"
DAEMON_TOLERATIONS = (
    *(Toleration(f"node.kubernetes.io/{key}", None, "NoExecute") for key in ("not-ready", "unreachable")),
    *(
        Toleration(f"node.kubernetes.io/{key}", None, "NoSchedule")
        for key in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
    ),
)
_SPELLINGS = {kind.lower(): kind for kind in KINDS}

Objects = Mapping[str, list[Field]]


def cluster_from(objects: Iterable[Mapping[str, Any] | Field]) -> Cluster:
    """From objects and lists of them, as parsed JSON. Kinds that bear on nothing here are passed over."""
    found = _by_kind(one if isinstance(one, Field) else Field(one, "") for one in objects)
    limit_ranges = tuple(item for one in found["LimitRange"] for item in policies.limit_ranges_from(one))
    context = _context(found, limit_ranges)
    hpas = tuple(map(policies.hpa_from, found["HorizontalPodAutoscaler"]))
    csi_nodes, volumes, classes = (
        _by_name(found[k]) for k in ("CSINode", "PersistentVolume", "StorageClass")
    )
    return Cluster(
        nodes=tuple(
            nodes.node_from(node, csi_nodes.get(name)) for name, node in _by_name(found["Node"]).items()
        ),
        pods=tuple(
            pods.pod_from(pod, context)
            for pod in found["Pod"]
            if pod["status"]["phase"].text() not in ("Succeeded", "Failed")
        ),
        workloads=tuple(_workloads(found, context, {hpa.target: hpa for hpa in hpas})),
        hpas=hpas,
        budgets=tuple(map(policies.budget_from, found["PodDisruptionBudget"])),
        quotas=tuple(map(policies.quota_from, found["ResourceQuota"])),
        limit_ranges=limit_ranges,
        unread=tuple(
            str(_ref("", one))
            for one in (*found[UNREAD], *(r for r in found["Rollout"] if r["spec"]["workloadRef"]))
        ),
        volumes=tuple(nodes.volume_from(claim, volumes, classes) for claim in found["PersistentVolumeClaim"]),
        namespaces={
            name: one["metadata"]["labels"].labels() for name, one in _by_name(found["Namespace"]).items()
        },
    )


def pod_from(pod: Mapping[str, Any]) -> Pod:
    """One pod alone, as a watch, a webhook or the scheduler sends it."""
    return pods.pod_from(Field(pod, "Pod"), pods.Context())


def node_from(node: Mapping[str, Any]) -> Node:
    return nodes.node_from(Field(node, "Node"))


def _by_kind(documents: Iterable[Field]) -> Objects:
    unique: dict[tuple[str, str, str], Field] = {}
    for document in documents:
        for kind, item in _flatten(document, ""):
            name, namespace = identity(item)
            # An error names the file and the object, which says more than a position in a list.
            thing = Field(item.value, ": ".join(filter(None, (document.origin, f"{kind} {name}"))))
            first = unique.setdefault((kind, namespace, name), thing)
            if kind != UNREAD and first.value.get("spec") != thing.value.get("spec"):
                raise thing.error(
                    f"it differs from the one in {first.origin}. Give only one; "
                    "for Kustomize overlays, give the output of `kustomize build`."
                )
    found = defaultdict(list)
    for (kind, *_), thing in unique.items():
        found[kind].append(thing)
    return found


def _flatten(thing: Field, implied: str) -> Iterator[tuple[str, Field]]:
    """The items of a typed list, such as a PodList, leave their kind out."""
    kind = thing["kind"].text(implied)
    group = thing["apiVersion"].text().rpartition("/")[0]
    if kind.endswith("List"):
        for item in thing["items"]:
            yield from _flatten(item, kind.removesuffix("List"))
    elif kind.lower() in _SPELLINGS and (group in GROUPS or group.endswith(".k8s.io")):
        yield _SPELLINGS[kind.lower()], thing
    elif not kind:
        thing["kind"].needed()
    elif _has_pod_template(thing.value):
        if group in BUILT_IN_GROUPS:
            raise thing["kind"].error(f"unknown kind '{kind}'. {suggest(kind, WORKLOAD_KINDS)}")
        yield UNREAD, thing


def _has_pod_template(value: object) -> bool:
    for key in ("spec", "template", "spec", "containers"):
        value = value.get(key) if isinstance(value, dict) else None
    return bool(value)


def _by_name(things: Iterable[Field]) -> dict[str, Field]:
    return {identity(thing)[0]: thing for thing in things}


def _ref(kind: str, thing: Field) -> Ref:
    name, namespace = identity(thing)
    return Ref(kind, namespace, name)


def _context(found: Objects, limit_ranges: Iterable[LimitRange]) -> pods.Context:
    by_namespace = defaultdict(list)
    for one in limit_ranges:
        by_namespace[one.namespace].append(one)
    owners = {_ref(kind, one): pods.controller_of(one) for kind in WORKLOAD_KINDS for one in found[kind]}
    return pods.Context(
        by_namespace,
        {_ref("", one)[1:]: one["data"].labels() for one in found["ConfigMap"]},
        _by_name(found["RuntimeClass"]),
        # An operator's own resource may own a StatefulSet, but it is the StatefulSet that has the template.
        {ref: owner if owner and owner.kind in WORKLOAD_KINDS else None for ref, owner in owners.items()},
    )


def _workloads(found: Objects, context: pods.Context, hpas: Mapping[Ref, Hpa]) -> Iterator[Workload]:
    for kind in WORKLOAD_KINDS:
        for thing in found[kind]:
            ref = _ref(kind, thing)
            if context.parents[ref] is None and not thing["spec"]["workloadRef"]:
                yield _workload(ref, thing, context, hpas.get(ref))


def _workload(ref: Ref, thing: Field, context: pods.Context, hpa: Hpa | None) -> Workload:
    metadata = thing["metadata"]
    spec = thing["spec"]["jobTemplate"]["spec"] if ref.kind == "CronJob" else thing["spec"]
    template = pods.template_from(spec["template"].needed(), ref.namespace, context)
    if ref.kind == "DaemonSet":
        tolerations = template.rules.tolerations + DAEMON_TOLERATIONS
        template = replace(template, rules=replace(template.rules, tolerations=tolerations))
    strategy = spec["strategy"]
    no_surge = strategy["type"].text() == "Recreate" or strategy["rollingUpdate"]["maxSurge"].text() in (
        "0",
        "0%",
    )
    return Workload(
        ref.kind,
        ref.name,
        template,
        _replicas(ref.kind, thing, spec, hpa),
        api_version=thing["apiVersion"].text(),
        namespace_stated=bool(metadata["namespace"]),
        labels=metadata["labels"].labels(),
        annotations=metadata["annotations"].labels(),
        claim_templates=tuple(identity(claim)[0] for claim in spec["volumeClaimTemplates"]),
        pinned=pods.why_pinned(spec["template"], ref.kind),
        surges=ref.kind == "Deployment" and not no_surge,
    )


def _replicas(kind: str, thing: Field, spec: Field, hpa: Hpa | None) -> int:
    if kind not in ("Job", "CronJob"):
        return spec["replicas"].count(hpa.min if hpa else 1)
    states = {one["type"].text() for one in thing["status"]["conditions"] if one["status"].flag()}
    if thing["spec"]["suspend"].flag() or states & {"Complete", "Failed"}:
        return 0
    parallelism = spec["parallelism"].count(1)
    return min(parallelism, spec["completions"].count(parallelism))
