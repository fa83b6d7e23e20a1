"""Repositories to edit, and the patches to edit them with."""

import difflib
import textwrap
from dataclasses import replace
from pathlib import Path

import yaml

from foresail.config.settings import Settings
from foresail.inventory.manifests import cluster_from
from foresail.model.units import parse_quantity
from foresail.report.edits import edit
from foresail.report.patches.patch import Patch, ResourceField


def deployment(name="web", namespace="", cpu="500m", containers=("app",)):
    entries = "".join(
        f"""\
        - name: {container}
          image: example/{container}:1
          resources:
            requests:
              cpu: {cpu} # for the sale
              memory: "1Gi"
"""
        for container in containers
    )
    return f"""\
apiVersion: apps/v1
kind: Deployment
metadata: {{name: {name}{f", namespace: {namespace}" * bool(namespace)}}}
spec:
  template:
    spec:
      containers:
{entries}"""


def hpa(name="web", namespace="", target=50):
    return f"""\
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{name: {name}{f", namespace: {namespace}" * bool(namespace)}}}
spec:
  scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: {name}}}
  maxReplicas: 9
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {{type: Utilization, averageUtilization: {target}}}
"""


def resized(*running, container="app", target=None, owner=None, **sizes):
    """Build a patch for the first of these running objects. `cpu_limit="1"` sets a limit."""
    cluster = cluster_from([yaml.safe_load(text) for text in running], "cluster")
    workload = replace(cluster.workloads[0], owner=owner)
    fields = {
        ResourceField(container, "limits" if "_" in key else "requests", key.partition("_")[0]): (
            text and parse_quantity(text)
        )
        for key, text in sizes.items()
    }
    return Patch(workload, fields, hpa=cluster.hpa_of(workload), hpa_targets={0: target} if target else {})


class Repository:
    def __init__(self, top: Path, files):
        self.top, self.notes = top, []
        (top / ".git").mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_bytes(textwrap.dedent(text).encode())

    def edit(self, *patches, folder="", platform="kubernetes", **settings):
        """Edit the files. Return the lines added to each that changed, and why each patch failed."""
        cluster, stated = cluster_from([], "cluster"), Settings.parse({"edit": settings}).edit
        editing = edit(self.top / folder, patches, cluster, stated, platform)
        added, self.notes = {}, editing.notes
        for file, (before, after) in editing.files.items():
            file.write_bytes(after.encode())
            lines = difflib.ndiff(before.splitlines(), after.splitlines())
            added[file.relative_to(self.top).as_posix()] = [
                line[1:].strip() for line in lines if line[0] == "+"
            ]
        return added, [why for why in editing.failures if why]
