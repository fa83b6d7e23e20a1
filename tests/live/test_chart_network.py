"""Who may reach the release's pods. The lab enforces no NetworkPolicy, so its rules are read here."""

import json

import pytest
from live.lab.charts import EVERYTHING, render

GRAFANA = {"podSelector": {"matchLabels": {"app": "grafana"}}}


def only(objects, kind):
    (found,) = (manifest for manifest in objects if manifest["kind"] == kind)
    return found


def test_the_policy_opens_each_port_that_is_served_and_no_other(kubernetes):
    policy = {"enabled": True, "metricsFrom": [], "prometheusFrom": [GRAFANA]}
    objects = render(EVERYTHING | {"networkPolicy": policy}, "default")
    pods = [
        manifest["spec"]["template"]
        for manifest in objects
        if "spec" in manifest.get("spec", {}).get("template", ())
    ]
    spec = only(objects, "NetworkPolicy")["spec"]
    assert all(
        spec["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items() for pod in pods
    )
    served = {
        port["name"]
        for pod in pods
        for container in pod["spec"]["containers"]
        for port in container.get("ports", ())
    }
    peers = {port["port"]: rule.get("from") for rule in spec["ingress"] for port in rule["ports"]}
    own = {"podSelector": spec["podSelector"]}
    assert (peers, set(peers)) == ({"metrics": [own], "webhook": None, "web": [own, GRAFANA]}, served)
    kubernetes.kubectl(
        "create", "--dry-run=server", "-f", "-", input=json.dumps(only(objects, "NetworkPolicy"))
    )


def test_the_webhooks_port_and_the_rate_window_reach_the_controller():
    values = {"webhook": {"port": 10250}, "prometheus": {"url": "http://metrics.test", "rateWindow": "4m"}}
    objects = render({"write": True, "sizing": {"enabled": True}} | values)
    (controller,) = only(objects, "Deployment")["spec"]["template"]["spec"]["containers"]
    assert {"--webhook-listen=[$(POD_IP)]:10250", "--rate-window=4m"} <= set(controller["args"])
    assert {"name": "webhook", "containerPort": 10250} in controller["ports"]
    assert "NetworkPolicy" not in {manifest["kind"] for manifest in objects}
    with pytest.raises(ValueError, match="port"):
        render({"webhook": {"port": 8080}})
