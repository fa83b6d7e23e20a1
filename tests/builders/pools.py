"""Generated pools of a cloud's nodes, with pods on them, and their plan."""

from itertools import cycle, islice

from builders import kubernetes as k
from builders.histories import history
from builders.shop import STEP, used

from foresail import api
from foresail.metrics.source import InMemory
from foresail.nodes.labels import REGION, TYPE
from foresail.nodes.list_prices import list_price

GROUP, KARPENTER = "eks.amazonaws.com/nodegroup", "karpenter.sh/nodepool"
REGIONS = {"aws": "us-east-1", "gcp": "us-central1", "azure": "eastus"}


def pool(instance_type, count, *, name="general", label=GROUP, zones="abc", labels=(), more=(), **spec):
    instance = list_price(instance_type, "", spot=False).instance
    marks = {label: name, TYPE: instance_type, REGION: REGIONS[instance.cloud], **dict(labels)}
    room = instance.allocatable(min(instance.max_pods, 110))
    cpu, memory, more = str(room["cpu"]), str(room["memory"]), {"pods": str(room["pods"]), **dict(more)}
    return [
        k.node(f"{name}-{instance_type}-{number}", cpu, memory, zone=zone, labels=marks, more=more, **spec)
        for number, zone in enumerate(islice(cycle(zones), count))
    ]


def node_pool(*requirements, name="general", capacity=("on-demand",), **spec):
    requirements += (("karpenter.sh/capacity-type", "In", list(capacity)),) * bool(capacity)
    entries = [
        dict(zip(("key", "operator", "values", "minValues"), one, strict=False)) for one in requirements
    ]
    spec["template"] = {"spec": {"requirements": entries}}
    return k.thing("NodePool", name, apiVersion="karpenter.sh/v1", spec=spec)


def on(nodes, workload, replicas):
    """The workload with its pods dealt among the nodes."""
    return k.running(workload, *islice(cycle(node["metadata"]["name"] for node in nodes), replicas))


def steady(name, replicas):
    """Eight days without usage, so that its size stays."""
    return history(
        name,
        step=STEP,
        labels={"namespace": "default"},
        load=[0.7 * replicas] * 1152,
        replicas=replicas,
        capacity=1,
    )


def oversized(name, replicas):
    """Eight days of pods that ask for a core and 2Gi, and use far less."""
    return used(name, replicas, peak=0.2 * replicas, days=8, namespace="default")


def planned(histories, *objects, past=(), **options):
    class Source(InMemory):
        past_nodes = past

    return api.plan(Source(histories), cluster=k.cluster(*objects), **options)
