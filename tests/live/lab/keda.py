"""KEDA's real operator and metrics adapter, from the PATH, beside a control plane with fake nodes."""

import shutil
from contextlib import contextmanager

from .controllers import custom_resource, install
from .services import eventually, free_ports, kubernetes_with_fake_nodes

PROGRAMS = ("keda", "keda-adapter")
_WATCHED = {
    "keda.sh": ("ScaledObject", "ScaledJob", "TriggerAuthentication", "ClusterTriggerAuthentication"),
    "eventing.keda.sh": ("CloudEventSource", "ClusterCloudEventSource"),
}


@contextmanager
def cluster_with_keda(lab):
    """Meanwhile this thread is on a private network, since one port of the adapter takes every address."""
    with lab.on_private_network():
        cluster = kubernetes_with_fake_nodes(lab, HPA_SYNC="1s", HPA_DOWNSCALE="2s")
        install(cluster, *_resources())
        _start(cluster)
        yield cluster


def _resources():
    """Without schemas, which the operator does not need."""
    for group, kinds in _WATCHED.items():
        for kind in kinds:
            resource = custom_resource(group, "v1alpha1", kind, status={})
            resource["spec"]["scope"] = "Cluster" if kind.startswith("Cluster") else "Namespaced"
            yield resource


def _start(cluster):
    lab, port, certificates = cluster.lab, free_ports(3), cluster.lab.state / "keda"
    certificates.mkdir()
    for ours, theirs in {"ca.crt": "ca.crt", "serving.crt": "tls.crt", "serving.key": "tls.key"}.items():
        shutil.copy(cluster.pki / ours, certificates / theirs)
    environment = {
        "WATCH_NAMESPACE": "",
        "POD_NAMESPACE": "default",
        "KEDA_CLUSTER_OBJECT_NAMESPACE": "default",
    }
    lab.start(
        "keda",
        "keda",
        f"--cert-dir={certificates}",
        "--metrics-bind-address=0",
        "--health-probe-bind-address=0",
        f"--metrics-service-bind-address=127.0.0.1:{port}",
        **environment,
    )
    lab.start(
        "keda-adapter",
        "keda-adapter",
        f"--cert-dir={certificates}",
        f"--tls-cert-file={certificates}/tls.crt",
        f"--tls-private-key-file={certificates}/tls.key",
        f"--metrics-service-address=127.0.0.1:{port}",
        "--bind-address=127.0.0.1",
        f"--secure-port={port + 1}",
        f"--port={port + 2}",
        *(
            f"--{use}kubeconfig={cluster.kubeconfig}"
            for use in ("", "lister-", "authentication-", "authorization-")
        ),
        **environment,
    )
    service = {"type": "ExternalName", "externalName": "localhost"}
    api = {
        "group": "external.metrics.k8s.io",
        "version": "v1beta1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "insecureSkipTLSVerify": True,
        "service": {"namespace": "default", "name": "keda", "port": port + 1},
    }
    name = f"{api['version']}.{api['group']}"
    cluster.apply(
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "keda"}, "spec": service},
        {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": name},
            "spec": api,
        },
    )
    eventually(lambda: "True" in cluster.kubectl("get", "apiservice", name), 120)
