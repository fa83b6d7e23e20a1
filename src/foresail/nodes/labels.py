"""What a node's labels and provider id say of the machine behind it."""

import re

from foresail.model.cluster import Node
from foresail.model.pods import Resources
from foresail.model.scheduling import ZONE, exported_label, label
from foresail.model.units import MIB
from foresail.nodes.instance_types import InstanceType

TYPE = "node.kubernetes.io/instance-type"
REGION = "topology.kubernetes.io/region"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
_SPOT = {
    CAPACITY_TYPE: ("spot",),
    "eks.amazonaws.com/capacityType": ("spot",),
    "cloud.google.com/gke-spot": ("true",),
    "cloud.google.com/gke-preemptible": ("true",),
    "cloud.google.com/gke-provisioning": ("spot", "preemptible"),
    "kubernetes.azure.com/scalesetpriority": ("spot",),
    "kubernetes.azure.com/priority": ("spot",),
    "node.kubernetes.io/lifecycle": ("spot",),
    "node-role.kubernetes.io/spot-worker": ("true",),
    "lifecycle": ("spot", "ec2spot"),
}
_ZONE_IN_ID = re.compile(r"(?:aws://|gce://[^/]+)/([^/]+)/")
_REGION_IN_ZONE = re.compile(r"[a-z]{2}(?:-[a-z]+)+-\d+|[a-z]+-[a-z]+\d+|[a-z]+\d?(?=-\d$)")
"""As in us-east-1a, europe-west1-b and eastus2-1."""
_OF_TYPE = re.compile(r".*_(?:instance|sku|machine)_(?!id$|group$)(\w+)|.*kubernetes_io_(arch)")
"""Such as karpenter.k8s.aws/instance-size, karpenter.azure.com/sku-cpu or cloud.google.com/machine-family."""


def type_of(node: Node) -> str:
    return label(node.labels, TYPE, "beta.kubernetes.io/instance-type") or node.instance_type


def region_of(node: Node) -> str:
    """Return the region that a label names, or else the one that its zone lies in."""
    in_id = _ZONE_IN_ID.match(node.provider_id)
    in_zone = _REGION_IN_ZONE.match(label(node.labels, ZONE) or (in_id[1] if in_id else ""))
    return label(node.labels, REGION, "failure-domain.beta.kubernetes.io/region") or (
        in_zone[0] if in_zone else ""
    )


def is_spot(node: Node) -> bool:
    """Say whether a label or a taint marks it as spot or preemptible."""
    marks = {**node.labels, **{taint.key: taint.value for taint in node.taints}}
    return any(label(marks, key).lower() in values for key, values in _SPOT.items())


def gpus_of(amounts: Resources) -> dict[str, float]:
    """Pick out the GPUs of any vendor."""
    return {name: amount for name, amount in amounts.items() if name.endswith("/gpu") and amount}


def describes_type(key: str) -> bool:
    """Say whether a label's value follows from the node's instance type."""
    return bool(_OF_TYPE.fullmatch(exported_label(key)))


def names_types(key: str) -> bool:
    """Say whether a label names a type, a family or a size, rather than what a type can do."""
    return describes_type(key) and exported_label(key).endswith(
        ("_type", "_family", "_size", "_category", "_sku_name")
    )


def type_label(key: str, instance: InstanceType) -> str | None:
    """Return such a label's value on this type: empty if it has none, and None if that is not known."""
    about, traits = _OF_TYPE.fullmatch(exported_label(key)), instance.traits
    on_aws = {
        "size": instance.name.partition(".")[2],
        "cpu_manufacturer": traits.vendor,
        "hypervisor": ""
        if "metal" in instance.name
        else "nitro"
        if traits.speed > 4 or instance.gpus
        else "xen",
    }
    values = {
        **dict.fromkeys(("type", "name"), instance.name),
        **dict.fromkeys(("generation", "version"), str(traits.generation)),
        "arch": instance.arch,
        "family": traits.family if instance.cloud == "aws" else traits.category,
        "category": traits.category,
        "cpu": str(instance.cpu),
        "memory": str(round(instance.memory / MIB)),
        "gpu_count": f"{instance.gpus:g}" * bool(instance.gpus),
        "gpu_name": instance.gpu_model,
    }
    return (values | on_aws if instance.cloud == "aws" else values).get(about[1] or about[2] if about else "")
