"""The Helm chart, rendered or installed."""

import json
import subprocess

import yaml

from .images import CHECKOUT
from .services import TOOLS

CHART = CHECKOUT / "deploy/chart/foresail"
EVERYTHING = {
    "write": True,
    "sizing": {"enabled": True},
    "placement": {"enabled": True},
    "scheduler": {"enabled": True, "image": "localhost/kube-scheduler:1"},
    "prometheus": {"install": True},
    "agent": {"enabled": True},
}


def render(values, namespace="foresail"):
    """The objects of a release. Raises ValueError with Helm's refusal."""
    command = [TOOLS / "helm", "template", "foresail", CHART, "--namespace", namespace, "--values", "-"]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr)
    return list(filter(None, yaml.safe_load_all(done.stdout)))
