"""The recommended instance types as files: a patch for each NodePool, and the settings of each node group."""

import re
from collections.abc import Iterator, Mapping

from foresail.core.plan.node_types.advice import TypeAdvice
from foresail.core.plan.nodes import NodePlan
from foresail.model.cluster import Cluster
from foresail.model.wording import some
from foresail.nodes.labels import TYPE
from foresail.report.patches.layout import INDEX, NODES
from foresail.report.patches.yaml_files import YamlFile, file_name
from foresail.report.plan.node_types import CAVEAT, conditions

_TARGET = {"group": "karpenter.sh", "kind": "NodePool"}


def type_files(nodes: NodePlan, cluster: Cluster, earlier: Mapping[str, YamlFile]) -> dict[str, YamlFile]:
    """Return the files under `NODES` after a review.

    An earlier NodePool patch stays until another replaces it, since it may be what keeps the pool cheap.
    """
    index = earlier[NODES + INDEX].tree["patches"] if NODES + INDEX in earlier else ()
    paths = {entry["target"]["name"]: entry["path"] for entry in index if NODES + entry["path"] in earlier}
    files = {NODES + path: earlier[NODES + path] for path in paths.values()}
    for advice in _written(nodes, cluster):
        comments = [_summary(advice), *conditions(advice), CAVEAT]
        if advice.group:
            size = {"minimum": advice.group.minimum, "maximum": advice.group.maximum}
            settings = {
                "nodeGroup": advice.pool,
                "instanceType": advice.types[0],
                "fallbacks": advice.fallbacks,
            }
            comments.append(
                "This is no manifest. Set these where the group is defined; counts are over all zones."
            )
            files[file_name(files, advice.pool, "node-group", folder=NODES)] = YamlFile(
                settings | size, comments
            )
            continue
        name = re.escape(advice.pool).replace(r"\-", "-")
        path = paths.setdefault(
            name, file_name(files, advice.pool, "nodepool", folder=NODES).removeprefix(NODES)
        )
        requirement = {"key": TYPE, "operator": "In", "values": advice.types}
        change = [{"op": "add", "path": "/spec/template/spec/requirements/-", "value": requirement}]
        files[NODES + path] = YamlFile(change, comments)
    if paths:
        patches = [
            {"path": path, "target": {**_TARGET, "name": name}} for name, path in sorted(paths.items())
        ]
        files[NODES + INDEX] = YamlFile(
            {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": patches},
            [
                "Name this folder under `components:` where your NodePools are defined.",
                "Or apply a file with: kubectl patch nodepool NAME --type json --patch-file FILE",
            ],
        )
    return files


def type_messages(nodes: NodePlan, cluster: Cluster, folder: object) -> Iterator[str]:
    """Say which pools' types were written, and why the others' were not."""
    written = [advice.pool for advice in _written(nodes, cluster)]
    if written:
        yield f"The instance types for {some(written)} are in {folder}. Merge them after the sizes."
    if names := [advice.pool for advice in nodes.types if advice.types and advice.pool not in written]:
        unread = "the NodePool was not read. Give --context, or add nodepools to the dump"
        why = "they are an estimate" if nodes.estimate else unread
        yield f"Left out the instance types for {some(names)}: {why}."


def _written(nodes: NodePlan, cluster: Cluster) -> list[TypeAdvice]:
    """Keep the advice that is sure. An unseen NodePool may forbid every type that a patch would leave it."""
    read = {pool.name for pool in cluster.node_pools}
    sure = (advice for advice in nodes.types if advice.types and not nodes.estimate)
    return [advice for advice in sure if advice.group or advice.pool in read]


def _summary(advice: TypeAdvice) -> str:
    saving = f"about {advice.monthly_saving:,.0f} a month"
    return f"{advice.pool}: {advice.reason} than on {some(advice.present)}, by {saving}."
