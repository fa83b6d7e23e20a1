import pytest

from foresail.model.units import MIB
from foresail.nodes.labels import type_label
from foresail.nodes.list_prices import CLOUDS, list_price, on_sale


def instance(name):
    return list_price(name, "", spot=False).instance


@pytest.mark.parametrize(
    ("name", "pods", "cpu", "mebibytes"),
    [
        ("r6id.large", 29, 1.93, 14481),
        ("m6g.large", 29, 1.93, 6844),
        ("n2-standard-8", 110, 7.91, 26564),
        ("Standard_D4s_v5", 30, 3.86, 14405),
    ],
)
def test_allocatable_follows_each_clouds_reservations(name, pods, cpu, mebibytes):
    assert instance(name).allocatable(pods) == {"cpu": cpu, "memory": mebibytes * MIB, "pods": pods}


@pytest.mark.parametrize(
    ("old", "new", "allowed"),
    [
        ("m6i.large", "c6a.large", True),
        ("t3.large", "m5.large", True),
        ("m5.large", "m5a.large", False),
        ("m7a.large", "m8i.large", False),
        ("m6i.large", "t3.large", False),
        ("m6i.large", "m7i-flex.large", False),
        ("m5d.large", "m6i.large", False),
        ("m5.large", "m5.metal", False),
        ("m5.xlarge", "g5.xlarge", False),
        ("g4dn.xlarge", "g5.xlarge", False),
        ("e2-standard-4", "n2d-highcpu-4", True),
        ("e2-standard-2", "e2-medium", False),
        ("n2-standard-4", "e2-standard-4", False),
        ("n2-standard-4", "n4-standard-4", False),
        ("Standard_D4s_v5", "Standard_D4als_v6", True),
        ("Standard_D4s_v5", "Standard_D4_v5", False),
        ("Standard_D4s_v3", "Standard_D4as_v5", False),
        ("Standard_DS2_v2", "Standard_B2ms", False),
        ("Standard_D4s_v5", "Standard_DC4as_v5", False),
    ],
)
def test_a_replacement_is_as_fast_and_has_what_pods_may_rely_on(old, new, allowed):
    assert instance(new).can_replace(instance(old), instance(old).traits.features) == allowed


@pytest.mark.parametrize(
    ("key", "name", "value"),
    [
        ("karpenter.k8s.aws/instance-generation", "c7gn.large", "7"),
        ("eks.amazonaws.com/instance-category", "r5.large", "r"),
        ("karpenter_k8s_aws_instance_size", "r5.large", "large"),
        ("karpenter.k8s.aws/instance-gpu-name", "r5.large", ""),
        ("karpenter.k8s.aws/instance-local-nvme", "r5d.large", None),
        ("cloud.google.com/machine-family", "n2d-highcpu-4", "n2d"),
        ("karpenter.azure.com/sku-family", "Standard_E4s_v5", "E"),
        ("beta.kubernetes.io/arch", "m6g.large", "arm64"),
    ],
)
def test_a_types_labels_are_those_of_its_provider(key, name, value):
    assert type_label(key, instance(name)) == value


@pytest.mark.parametrize("cloud", CLOUDS)
def test_every_type_leaves_pods_less_than_it_has(cloud):
    for one in on_sale(cloud, ""):
        room = one.allocatable(one.max_pods)
        assert 0 < room["cpu"] < one.cpu
        assert 0 <= room["memory"] < one.memory


def test_a_custom_type_costs_a_twentieth_more_than_the_same_size_predefined():
    custom, predefined = (
        list_price(name, "us-central1", spot=False) for name in ("n2-custom-8-65536", "n2-highmem-8")
    )
    assert custom.hourly == pytest.approx(predefined.hourly * 1.05, rel=1e-3)
    assert custom.doubts
