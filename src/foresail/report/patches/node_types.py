"""The recommended instance types as files: a patch for each NodePool, and the settings of each node group."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict

from foresail.core.plan.node_types.advice import TypeAdvice
from foresail.core.plan.nodes import NodePlan
from foresail.model.cluster import Cluster
from foresail.model.node_pools import NodePool
from foresail.model.scheduling import Requirement
from foresail.model.wording import some
from foresail.nodes.labels import TYPE
from foresail.report.patches.layout import INDEX, NODES
from foresail.report.patches.yaml_files import YamlFile, file_name
from foresail.report.plan.node_types import CAVEAT, conditions

_TARGET = {"group": "karpenter.sh", "kind": "NodePool"}


def type_files(nodes: NodePlan, cluster: Cluster, earlier: Mapping[str, YamlFile]) -> dict[str, YamlFile]:
    """Return the files under `NODES` after a review.

    An earlier NodePool patch stays while it is in force and safe, since it is what keeps the pool cheap.
    """
    index = earlier[NODES + INDEX].tree["patches"] if NODES + INDEX in earlier else ()
    paths = {entry["target"]["name"]: entry["path"] for entry in index if NODES + entry["path"] in earlier}
    for advice in nodes.types:
        pool, name = _node_pool(cluster, advice), _pattern(advice.pool)
        if pool and name in paths:
            ours = Requirement(TYPE, "In", tuple(earlier[NODES + paths[name]].tree[0]["value"]["values"]))
            if not (advice.searched and ours in pool.requirements.requirements):
                del paths[name]
    files = {NODES + path: earlier[NODES + path] for path in paths.values()}
    for advice in _written(nodes, cluster):
        comments = [_summary(advice), *conditions(advice), CAVEAT]
        if advice.group:
            size = asdict(advice.group)
            settings = {
                "nodeGroup": advice.pool,
                "instanceType": advice.types[0],
                "fallbacks": advice.fallbacks,
            }
            comments.append(
                "This is no manifest: set these where the group is defined. The counts are over all zones. "
                "If its maximum now allows more capacity than this one, keep that much."
            )
            files[file_name(files, advice.pool, "node-group", folder=NODES)] = YamlFile(
                settings | size, comments
            )
            continue
        path = paths.setdefault(
            _pattern(advice.pool), file_name(files, advice.pool, "nodepool", folder=NODES).removeprefix(NODES)
        )
        requirement = {"key": TYPE, "operator": "In", "values": advice.types}
        change = [{"op": "add", "path": "/spec/template/spec/requirements/-", "value": requirement}]
        files[NODES + path] = YamlFile(change, comments)
    if paths or NODES + INDEX in earlier:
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
    sure = (advice for advice in nodes.types if advice.types and not nodes.estimate)
    return [advice for advice in sure if advice.group or _node_pool(cluster, advice)]


def _node_pool(cluster: Cluster, advice: TypeAdvice) -> NodePool | None:
    return next((pool for pool in cluster.node_pools if pool.name == advice.pool), None)


def _pattern(name: str) -> str:
    """Spell a name for Kustomize, which takes a target's as a regular expression."""
    return name.replace(".", r"\.")


def _summary(advice: TypeAdvice) -> str:
    saving = f"about {advice.monthly_saving:,.0f} a month"
    return f"{advice.pool}: {advice.reason} than on {some(advice.present)}, by {saving}."
