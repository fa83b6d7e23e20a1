"""The files of recommended instance types."""

import pytest
import yaml
from builders import kubernetes as k
from builders.pools import GROUP, KARPENTER, node_pool, on, planned, pool, steady

from foresail.nodes.labels import TYPE
from foresail.report.patches import revise_types
from foresail.report.patches.node_types import type_messages


def review(label, *more, earlier=None, instance_type="r5.4xlarge", days=8):
    nodes = pool(instance_type, 6, label=label)
    objects = nodes, on(nodes, k.workload("web", memory="4Gi"), 75), *more
    plan, cluster = planned([steady("web", 75).rows(0, 144 * days)], *objects).nodes, k.cluster(*objects)
    return (
        plan.types[0],
        revise_types(earlier or {}, plan, cluster),
        " ".join(type_messages(plan, cluster, "DIR")),
    )


def test_a_node_pool_gets_one_more_requirement():
    advice, files, _ = review(KARPENTER, node_pool())
    [change] = yaml.safe_load(files["nodes/general-nodepool.yaml"])
    assert (change["path"], change["value"]["values"]) == ("/spec/template/spec/requirements/-", advice.types)
    assert "replaces the nodes" in files["nodes/general-nodepool.yaml"]


def test_a_node_pool_that_was_not_read_is_not_patched():
    advice, files, said = review(KARPENTER)
    assert (bool(advice.types), files, "NodePool was not read" in said) == (True, {}, True)


def test_an_estimate_is_not_written():
    advice, files, said = review(GROUP, days=3)
    assert (bool(advice.types), files, "an estimate" in said) == (True, {}, True)


def test_a_node_group_gets_its_type_and_bounds_until_it_has_them():
    advice, files, _ = review(GROUP)
    settings = yaml.safe_load(files["nodes/general-node-group.yaml"])
    assert (settings["instanceType"], settings["maximum"]) == (advice.types[0], advice.group.maximum)
    assert review(GROUP, earlier=files, days=3)[1] == {}


def test_a_merged_node_pool_patch_stays_in_the_next_review():
    advice, files, _ = review(KARPENTER, node_pool())
    narrowed = node_pool((TYPE, "In", list(advice.types)))
    later = review(KARPENTER, narrowed, earlier=files, instance_type=advice.types[-1])
    assert (list(later[0].types), later[1]) == ([], files)


@pytest.mark.parametrize("in_force", [True, False])
def test_a_node_pool_patch_goes_once_the_pool_takes_spot(in_force):
    advice, files, _ = review(KARPENTER, node_pool())
    now = node_pool(*[(TYPE, "In", list(advice.types))] * in_force, capacity=("spot", "on-demand"))
    later = review(KARPENTER, now, earlier=files, instance_type="m6a.4xlarge")[1]
    assert (list(later), yaml.safe_load(later["nodes/kustomization.yaml"])["patches"]) == (
        ["nodes/kustomization.yaml"],
        [],
    )
