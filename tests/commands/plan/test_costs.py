"""The bill adds up however it is divided, and the plan saves the most money."""

import pytest
from builders import kubernetes as k
from builders.shop import used
from hypothesis import given, settings
from hypothesis import strategies as st

from foresail import api
from foresail.report.plan.data import as_model


def pool(name, instance_type, count, **labels):
    marks = {"eks.amazonaws.com/nodegroup": name, "node.kubernetes.io/instance-type": instance_type, **labels}
    marks["topology.kubernetes.io/region"] = "us-east-1"
    return [k.node(f"{name}{number}", memory="16Gi", labels=marks) for number in range(count)]


def planned(nodes, *more, replicas=4, **options):
    names = [node["metadata"]["name"] for node in nodes]
    hosts = [names[number % len(names)] for number in range(replicas)]
    web = k.running(k.workload("web", memory="2Gi", kind="StatefulSet"), *hosts)
    rows = used("web", replicas, peak=1, days=8, namespace="default")
    return api.plan([rows], cluster=k.cluster(nodes, web, *more), **options)


@settings(max_examples=6)
@given(st.integers(1, 4), st.integers(1, 3), st.integers(1, 6), st.sampled_from([None, "cpu=8,memory=32Gi"]))
def test_pools_and_namespaces_each_add_up_to_the_bill(general, spot, replicas, server):
    nodes = pool("general", "m5.xlarge", general) + pool("spot", "c5.xlarge", spot, lifecycle="spot")
    other = k.running(k.workload("other", cpu="500m"), "general0")
    result = as_model(planned(nodes, other, replicas=replicas, server=server))
    bills = pytest.approx((result.nodes.today.monthly_cost, result.nodes.planned.monthly_cost))
    by_pool = [(row.present.monthly_cost, row.planned.monthly_cost) for row in result.nodes.pools]
    by_namespace = [(row.monthly_cost, row.planned_monthly_cost) for row in result.namespaces]
    assert tuple(map(sum, zip(*by_pool, strict=True))) == bills
    assert tuple(map(sum, zip(*by_namespace, strict=True))) == bills
    assert (result.namespaces[-1].namespace, min(map(min, by_namespace)) >= 0) == ("(idle)", True)


def test_a_workload_pays_its_share_of_its_own_nodes():
    result = as_model(planned(pool("general", "m5.xlarge", 2)))
    share = 4 * (0.032 + 2 * 0.004) / (2 * (4 * 0.032 + 16 * 0.004))
    assert result.workloads[0].monthly_cost == pytest.approx(share * 2 * 0.192 * 730)


@pytest.mark.parametrize("order", [1, -1])
def test_of_nodes_that_are_alike_the_expensive_ones_go(order):
    nodes = [*pool("general", "m5.xlarge", 4)][::order]
    prices = api.Settings.parse({"prices": {"hourly": {"general1": 0.01, "general2": 0.02}}})
    assert sorted(planned(nodes, settings=prices).nodes.removable) == ["general0", "general3"]


def test_an_estimate_and_a_price_for_nothing_are_named():
    prices = api.Settings.parse({"prices": {"hourly": {"genral": 1}}})
    notes = " ".join(as_model(planned(pool("general", "x9.odd", 2), settings=prices)).notes)
    assert "in 'general' is an estimate, since the type x9.odd is not in the price list" in notes
    assert "The prices for genral match no node" in notes


def test_rightsize_values_what_it_frees_at_the_nodes_prices():
    def value(hourly):
        nodes, prices = pool("general", "m5.xlarge", 2), {"prices": {"hourly": {"general": hourly}}}
        cluster = k.cluster(nodes, k.running(k.workload("web", memory="2Gi"), "general0", "general1"))
        rows = used("web", 2, peak=0.5, days=8, namespace="default")
        return api.rightsize([rows], cluster=cluster, settings=api.Settings.parse(prices)).monthly_value

    assert 0 < value(1) == pytest.approx(value(3) / 3)


@pytest.mark.parametrize(
    ("server", "hourly", "source"),
    [("", 3.072, "assumed"), (",name=m5.16xlarge", 3.072, "list"), (",price=1", 1, "user")],
)
def test_a_server_is_not_priced_as_the_nodes_that_it_replaces(server, hourly, source):
    nodes = planned(
        pool("general", "m5.xlarge", 4, lifecycle="spot"), server=f"cpu=64,memory=256Gi{server}"
    ).nodes
    assert nodes.planned.monthly_cost == pytest.approx(nodes.planned.nodes * hourly * 730)
    assert [(row.price_source, row.planned.nodes > 0) for row in nodes.pools] == [
        ("list", False),
        (source, True),
    ]


def test_a_daemon_set_costs_what_the_nodes_that_it_selects_run():
    nodes = pool("general", "m5.xlarge", 6) + pool("db", "m5.xlarge", 1)
    agent = k.workload(
        "agent", cpu="100m", kind="DaemonSet", nodeSelector={"eks.amazonaws.com/nodegroup": "general"}
    )
    agent["metadata"]["namespace"] = "logging"
    rows = used("web", 4, peak=1, days=8, namespace="default")
    result = api.plan([rows], cluster=k.cluster(nodes, agent, k.workload("web"))).nodes
    [general], [row] = (
        [p for p in result.pools if p.name == "general"],
        [n for n in result.namespaces if n.namespace == "logging"],
    )
    each = 0.1 * 0.032 + 0.004
    assert (row.monthly_cost, row.planned_monthly_cost) == pytest.approx(
        (6 * each * 730, general.planned.nodes * each * 730)
    )
