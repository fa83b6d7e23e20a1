"""Each node gets its price from the surest source that has one, and never zero."""

from importlib.resources import files

import pytest
from builders import kubernetes as k
from hypothesis import given
from hypothesis import strategies as st

from foresail.config.settings import Settings
from foresail.model.errors import InputError
from foresail.nodes.labels import is_spot, region_of
from foresail.nodes.list_prices import usual_spot_share
from foresail.nodes.pools import pool_of
from foresail.nodes.prices import PriceSettings, Pricing

TYPE, REGION = "node.kubernetes.io/instance-type", "topology.kubernetes.io/region"
SPOT = {"karpenter.sh/capacity-type": "spot"}


def node(instance_type="", region="", labels=(), name="a", **rest):
    known = {key: value for key, value in {TYPE: instance_type, REGION: region}.items() if value}
    return k.cluster(k.node(name, labels=known | dict(labels), **rest)).nodes[0]


@pytest.mark.parametrize(
    ("instance_type", "region", "hourly", "cloud"),
    [
        ("m5.large", "us-east-1", 0.096, "AWS"),
        ("g5.2xlarge", "us-east-1", 1.212, "AWS"),
        ("n2-standard-4", "us-central1", 0.194, "GCP"),
        ("Standard_D4s_v3", "eastus", 0.192, "Azure"),
        ("standard_d4s_v3", "EastUS", 0.192, "Azure"),
    ],
)
def test_a_known_type_in_a_known_region_has_its_list_price(instance_type, region, hourly, cloud):
    price = Pricing().price(node(instance_type, region))
    assert (price.hourly, price.source, price.doubts) == (pytest.approx(hourly, abs=5e-4), "list", ())
    assert cloud in price.origin


@pytest.mark.parametrize(
    ("described", "source", "doubt"),
    [
        (("m5.large", "eu-west-1"), "list", "AWS's price in eu-west-1 is not known"),
        (("n2-standard-4",), "list", "their region is not known"),
        (("m5.large", "us-east-1", SPOT), "list", "advertised savings"),
        (("Standard_D4s_v3", "eastus", SPOT), "list", "Azure's spot price is not known"),
        (("m5.large", "us-east-1", {"kubernetes.io/os": "windows"}), "list", "Windows"),
        (("x9-standard-4", "us-central1"), "assumed", "x9-standard-4 is not in the price list"),
        ((), "assumed", "their type is not known"),
    ],
)
def test_what_is_missing_makes_a_marked_estimate(described, source, doubt):
    price = Pricing().price(node(*described))
    assert (price.source, price.hourly > 0.01, doubt in " ".join(price.doubts)) == (source, True, True)


def test_spot_is_cheaper_even_where_its_price_is_not_known():
    dear, cheap = (Pricing().price(node("Standard_D4s_v3", "eastus", marks)).hourly for marks in ({}, SPOT))
    assert 0.1 < cheap / dear == pytest.approx(usual_spot_share(), rel=1e-3) != 1


@pytest.mark.parametrize(
    ("instance_type", "added"), [("n1-standard-8", 1.7), ("g2-standard-8", 0), ("", 1.7)]
)
def test_gpus_are_added_only_where_the_types_price_lacks_them(instance_type, added):
    gpus = node(instance_type, "us-central1", more={"nvidia.com/gpu": "2"})
    bare = node(instance_type, "us-central1")
    assert Pricing().price(gpus).hourly - Pricing().price(bare).hourly == pytest.approx(added)


@pytest.mark.parametrize(
    ("settings", "opencost", "expected"),
    [
        ({"hourly": {"a": 1, "web": 2, "m5.large": 3}}, 4, (1, "user")),
        ({"hourly": {"web": 2, "m5.large": 3}}, 4, (2, "user")),
        ({"hourly": {"m5.large": 3}, "discount": "50%"}, 4, (3, "user")),
        ({"discount": "50%"}, 4, (0.048, "list")),
        ({"spot_hourly": {"m5.large": 3}}, 4, (4, "opencost")),
        ({}, 0, (0.096, "list")),
    ],
)
def test_the_order_of_sources(settings, opencost, expected):
    pricing = Pricing(PriceSettings(**settings), {"a": opencost})
    assert pricing.price(node("m5.large", "us-east-1", {"karpenter.sh/nodepool": "web"}))[:2] == expected


def test_a_types_price_is_not_that_of_its_spot_nodes():
    assert Pricing(PriceSettings(hourly={"m5.large": 3})).price(node("m5.large", "", SPOT)).source == "list"


@given(st.lists(st.sampled_from(["m5.large", "g5.2xlarge", "other"]), min_size=1), st.floats(0, 100))
def test_a_mean_price_is_kept_and_shared_by_what_each_node_is_worth(types, mean):
    nodes = [node(instance_type) for instance_type in types]
    before = [Pricing().price(machine).hourly for machine in nodes]
    after = [Pricing().with_mean(nodes, mean).price(machine).hourly for machine in nodes]
    assert after == pytest.approx([price * mean * len(nodes) / sum(before) for price in before])


@pytest.mark.parametrize(
    "prices", [{"hourly": {"a": 0}}, {"hourly": {"a": "cheap"}}, {"discount": "100%"}, {"discunt": "5%"}]
)
def test_bad_prices_are_refused_with_their_place(prices):
    with pytest.raises(InputError, match=r"prices\.(hourly\.a|discount|discunt)"):
        Settings.parse({"prices": prices})


@pytest.mark.parametrize(
    ("described", "region"),
    [
        ({"zone": "us-gov-west-1a"}, "us-gov-west-1"),
        ({"zone": "europe-west10-b"}, "europe-west10"),
        ({"zone": "eastus2-3"}, "eastus2"),
        ({"zone": "0"}, ""),
        ({"providerID": "aws:///eu-west-1c/i-0abc"}, "eu-west-1"),
        ({"providerID": "gce://shop/us-central1-f/gke-prod-web-0a1b2c3d-x9z1"}, "us-central1"),
    ],
)
def test_the_region_follows_from_the_zone_or_the_provider_id(described, region):
    assert region_of(node(**described)) == region


@pytest.mark.parametrize(
    ("provider_id", "pool"),
    [
        ("gce://shop/us-central1-f/gke-prod-web-0a1b2c3d-x9z1", "gke-prod-web"),
        (
            "azure:///subscriptions/s/virtualMachineScaleSets/aks-user1-12345678-vmss/virtualMachines/3",
            "user1",
        ),
        ("aws:///eu-west-1c/i-0abc", "4 cores, 8 GiB"),
    ],
)
def test_the_pool_follows_from_the_provider_id(provider_id, pool):
    assert pool_of(node(providerID=provider_id)) == pool


def test_spot_is_seen_in_a_respelt_label_and_in_a_taint():
    taint = {"key": "kubernetes.azure.com/scalesetpriority", "value": "spot", "effect": "NoSchedule"}
    assert is_spot(node(labels={"eks_amazonaws_com_capacity_type": "SPOT"}))
    assert is_spot(node(taints=[taint]))
    assert not is_spot(node(labels={"karpenter.sh/capacity-type": "on-demand"}))


def test_the_table_is_small():
    assert len(files("foresail.nodes").joinpath("list_prices.npz").read_bytes()) < 10**6


def test_a_node_of_unknown_size_is_not_free():
    price = Pricing().price(node(cpu="0", memory="0"))
    assert (price.hourly > 0, price.doubts) == (True, ("neither their price nor their size is known",))


def test_a_price_that_is_never_looked_up_is_named():
    settings = PriceSettings(hourly={"m5.large": 1, "web": 1}, spot_hourly={"web": 1, "m5.large": 1})
    spot = node("m5.large", labels=SPOT | {"karpenter.sh/nodepool": "web"})
    assert list(Pricing(settings).unused([spot])) == ["m5.large", "web"]
