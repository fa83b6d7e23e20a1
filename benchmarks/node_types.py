"""What the recommended instance types are worth, and how long they take to find.

node_types.py karpenter SEED...    the real Karpenter's bill with its default NodePool, and with the advised
node_types.py speed [PODS]         a plan for one pool of generated pods, over each cloud's whole catalogue

The first needs Karpenter's kwok provider on the PATH as `karpenter`, and root. It takes an hour a seed.
"""

import json
import math
import random
import resource
import sys
import time
from pathlib import Path
from statistics import fmean

import numpy as np

from foresail.inventory.kubernetes import cluster_from
from foresail.model.node_pools import PastNode
from foresail.nodes.list_prices import list_price

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from builders import kubernetes as k
from builders import pools
from builders.histories import history
from live.lab import karpenter, services

PHASES = ((1, 1), (2, 8), (0.5, 6), (1.5, 8))
"""The factor on the replicas of the workloads that scale, and the steps of 15 s in which it is reached."""
CLOUDS = {
    "aws": ("m5.4xlarge", "us-east-1"),
    "gcp": ("n2-standard-16", "us-central1"),
    "azure": ("Standard_D16s_v5", "eastus"),
}


def applications(seed, count=50):
    """Generate each Deployment's millicores, GiB a core, replicas, and whether it scales."""
    draw = random.Random(seed)
    return {
        f"app{number}": (
            draw.choice([100, 100, 250, 250, 500, 500, 1000, 1000, 2000, 4000]),
            draw.choice([1, 2, 2, 4, 4, 8]),
            draw.choice([2, 2, 2, 3, 3, 4, 6, 10, 20]),
            draw.random() < 0.6,
        )
        for number in range(count)
    }


def replicas(application, level):
    *_, count, scales = application
    return max(2, math.ceil(count * level)) if scales else count


def manifest(name, kind, cpu, memory, count=None):
    thing = k.workload(name, count, f"{cpu}m", f"{memory}Mi", kind=kind) | {"apiVersion": "apps/v1"}
    pod = thing["spec"]["template"]["spec"]
    pod["containers"][0]["image"], pod["tolerations"] = (
        "app",
        [{"operator": "Exists"}] * (kind == "DaemonSet"),
    )
    thing["spec"]["selector"] = {"matchLabels": {"app": name}}
    if count is None:
        del thing["spec"]["replicas"]
    return thing


def manifests(apps, level):
    return [manifest("agents", "DaemonSet", 300, 600)] + [
        manifest(name, "Deployment", app[0], int(app[0] * app[1] * 1.024), replicas(app, level))
        for name, app in apps.items()
    ]


def planned(apps, objects, past=()):
    """Plan from a generated week that goes through the phases each day, and time that.

    The history has no usage, so no request changes, and only the types are advised.
    """
    hours = [hour for phase in range(len(PHASES)) for hour in (6 * phase + 1, 6 * phase + 5)]
    levels = np.interp(
        np.arange(7 * 144 + 1) / 6, hours, np.repeat([level for level, _ in PHASES], 2), period=24
    )
    histories = []
    for name, app in apps.items():
        counts, labels = np.array([replicas(app, level) for level in levels], float), {"namespace": "default"}
        histories.append(
            history(name, step=600, labels=labels, load=counts * 0.9, replicas=counts, capacity=1)
        )
    autoscalers, began = [hpa(name) for name, app in apps.items() if app[3]], time.perf_counter()
    return pools.planned(histories, *objects, *autoscalers, past=past).nodes, time.perf_counter() - began


def advice_after(apps, dumps):
    """Advise from the cluster's objects after each phase. Their nodes are the ones that ran."""
    past = [
        PastNode(
            f"{node.name}-{phase}",
            node.labels,
            node.allocatable,
            phase / len(dumps),
            (phase + 1) / len(dumps),
        )
        for phase, dump in enumerate(dumps)
        for node in cluster_from([dump]).nodes
    ]
    return planned(apps, [dumps[0], karpenter.node_pool()], past)[0].types[0]


def hpa(name):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    metric = {"metric": {"name": "load"}, "target": {"type": "AverageValue", "averageValue": "900m"}}
    spec = {
        "scaleTargetRef": target,
        "minReplicas": 2,
        "maxReplicas": 40,
        "metrics": [{"type": "External", "external": metric}],
    }
    return k.thing("HorizontalPodAutoscaler", name, apiVersion="autoscaling/v2", spec=spec)


def bills(apps, pool):
    """Run the phases. Return the bill that each settles on, and the cluster's objects then."""
    found, dumps, level = [], [], 1
    with services.Lab() as lab, karpenter.cluster_with_karpenter(lab, pool) as cluster:
        for goal, steps in PHASES:
            for step in np.linspace(level, goal, steps + 1)[1:]:
                body = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests(apps, step)})
                cluster.kubectl("apply", "--server-side", "-f", "-", input=body)
                time.sleep(15)
            level = goal
            found.append(round(karpenter.settled_bill(cluster), 3))
            dumps.append(cluster.get("-A", "nodes,pods,deploy,ds,rs"))
    return found, dumps


def against_karpenter(seeds):
    ratios = []
    for seed in seeds:
        apps = applications(seed)
        advice = advice_after(apps, bills(apps, karpenter.node_pool())[1])
        # The default runs afresh, since advice is more likely after a run that had bad luck.
        default = bills(apps, karpenter.node_pool())[0]
        advised = bills(apps, karpenter.node_pool(advice.types))[0] if advice.types else default
        ratios.append(sum(advised) / sum(default))
        print(
            f"seed {seed}: {default} -> {advised}: {ratios[-1]:.3f}, with {advice.types or advice.reason}",
            flush=True,
        )
    print(f"mean {fmean(ratios):.3f}, highest {max(ratios):.3f}")


def filled_pool(apps, labels, instance):
    """Nodes of one type in three zones, each filled with the next pods until one does not fit."""
    room, used, objects, node = instance.allocatable(110), (math.inf,), [], -1
    limits = (room["cpu"] * 1000 - 300, room["memory"] / 2**20 - 600, 109)
    for deployment, app in zip(manifests(apps, 1)[1:], apps.values(), strict=True):
        hosts, size = [], np.array([app[0], app[0] * app[1] * 1.024, 1])
        for _ in range(deployment["spec"]["replicas"]):
            if (used + size > limits).any():
                used, node = np.zeros(3), node + 1
            used += size
            hosts.append(f"node-{node}")
        objects += k.running(deployment, *hosts)
    size = str(room["cpu"]), str(room["memory"])
    nodes = [
        k.node(f"node-{number}", *size, zone="abc"[number % 3], labels=labels) for number in range(node + 1)
    ]
    return [*nodes, manifests(apps, 1)[0], *objects]


def speed(pods=5000):
    apps = applications(7, round(pods / 5.5))
    for cloud, (name, region) in CLOUDS.items():
        for label in ("karpenter.sh/nodepool", "pool"):
            labels = {label: "default", karpenter.TYPE: name, "topology.kubernetes.io/region": region}
            objects = filled_pool(apps, labels, list_price(name, region, spot=False).instance)
            pool = pools.node_pool(name="default")
            nodes, seconds = planned(apps, objects + [pool] * (label != "pool"))
            [advice] = nodes.types
            count = sum(thing["kind"] == "Pod" for thing in objects)
            print(
                f"{cloud}, {label}: {count:,} pods, the whole plan in {seconds:.1f} s, "
                f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB; "
                f"{advice.monthly_saving / nodes.planned.monthly_cost:.0%} less on {len(advice.types)} types",
                flush=True,
            )


if __name__ == "__main__":
    numbers = list(map(int, sys.argv[2:]))
    against_karpenter(numbers) if sys.argv[1] == "karpenter" else speed(*numbers)
