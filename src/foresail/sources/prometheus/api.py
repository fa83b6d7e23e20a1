"""The present cluster from the Kubernetes API, without what could be a credential."""

import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx2
import yaml
from lightkube import ConfigError, KubeConfig
from lightkube.config import client_adapter

from foresail.model.errors import InputError
from foresail.sources.cluster.nodes import KEEP_ANNOTATIONS as NODE_ANNOTATIONS
from foresail.sources.cluster.pods import KEEP_ANNOTATIONS as POD_ANNOTATIONS

_KINDS = {
    "v1": "Pod Node Namespace LimitRange ResourceQuota PersistentVolumeClaim PersistentVolume",
    "apps/v1": "Deployment StatefulSet DaemonSet ReplicaSet",
    "batch/v1": "Job CronJob",
    "autoscaling/v2": "HorizontalPodAutoscaler",
    "policy/v1": "PodDisruptionBudget",
    "storage.k8s.io/v1": "StorageClass CSINode",
    "node.k8s.io/v1": "RuntimeClass",
}
_VERSION_OF_KIND = {kind: version for version, kinds in _KINDS.items() for kind in kinds.split()}
_ANNOTATIONS = (*NODE_ANNOTATIONS, *POD_ANNOTATIONS, "kubernetes.io/config.mirror")
_CONTAINER_KEYS = ("name", "image", "resources", "ports", "restartPolicy", "resizePolicy")
_FREE_TEXT = (
    "managedFields",
    "message",
    "images",
    "options",
    "parameters",
    "volumeAttributes",
    "mountOptions",
    "ephemeralContainers",
    "gitRepo",
)
_RUNTIME_VARIABLE = re.compile(r"GOMEMLIMIT|GOMAXPROCS|DOTNET_GCHeapHardLimit\w*")
_RUNTIME_WORD = re.compile(
    r"(?<![\w.-])(?:-Xm[sx][0-9]+[kKmMgGtT]?|-XX:\w*(?:RAM|Memory|Metaspace|HeapSize|ProcessorCount)\w*=[0-9.]+[kKmMgG]?"
    r"|--max[-_]old[-_]space[-_]size=[0-9]+)(?![\w.-])"
)
_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def default_kubeconfig() -> Path | None:
    """kubectl's file or, within a pod, its service account's folder."""
    if listed := os.environ.get("KUBECONFIG"):
        candidates = [Path(path) for path in listed.split(os.pathsep) if path]
    else:
        candidates = [Path.home() / ".kube" / "config", _SERVICE_ACCOUNT]
    return next((path for path in candidates if path.exists()), None)


def objects_from_api(kubeconfig: Path, context: str | None) -> tuple[list[Any], list[str]]:
    """Every object that bears on a plan, and the kinds that this user may not list."""
    objects: list[Any] = []
    refused = []
    client = _connect(kubeconfig, context)
    try:
        with client:
            for kind, version in _VERSION_OF_KIND.items():
                try:
                    objects += _list(client, version, kind)
                except httpx2.HTTPStatusError as error:
                    if kind == "Pod" or error.response.status_code not in (403, 404):
                        raise
                    refused.append(kind)
    except httpx2.HTTPStatusError as error:
        raise _unread(kubeconfig, f"{error.request.url.path} answered {error.response.status_code}") from None
    except (httpx2.HTTPError, ConfigError, OSError, KeyError, ValueError) as error:
        raise _unread(kubeconfig, f"it cannot be reached ({type(error).__name__})") from None
    return objects, refused


def _unread(kubeconfig: Path, cause: str) -> InputError:
    return InputError(
        f"The Kubernetes API of {kubeconfig} was not read: {cause}. Check --kubeconfig and --context."
    )


def _connect(kubeconfig: Path, context: str | None) -> Any:
    """Only lightkube's authentication is used, since its models refuse some real objects."""
    load = KubeConfig.from_service_account if kubeconfig.is_dir() else KubeConfig.from_file
    try:
        config = load(kubeconfig).get(context)
        assert config
        return client_adapter.Client(config, client_adapter.ConnectionParams(httpx2.Timeout(60, connect=10)))
    except (
        ConfigError,
        yaml.YAMLError,
        OSError,
        AssertionError,
        AttributeError,
        KeyError,
        TypeError,
        ValueError,
    ):
        # Their messages may quote the file, and with it a token.
        raise _unread(kubeconfig, "the file or its context cannot be used") from None


def _list(client: Any, version: str, kind: str) -> Iterator[Any]:
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    path, more = f"/{'apis' if '/' in version else 'api'}/{version}/{plural}", ""
    while True:
        page = client.get(path, params={"limit": 500, "continue": more}).raise_for_status().json()
        yield from (scrubbed(item) | {"apiVersion": version, "kind": kind} for item in page["items"] or ())
        if not (more := page["metadata"].get("continue")):
            return


def scrubbed(value: Any) -> Any:
    """An object as it may be exported. Of commands and variables, only the words that size a runtime stay."""
    if isinstance(value, list):
        return [scrubbed(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        if key in ("labels", "matchLabels", "nodeSelector"):
            kept[key] = item
        elif key == "annotations":
            kept[key] = {name: text for name, text in item.items() if name.startswith(_ANNOTATIONS)}
        elif key in ("containers", "initContainers"):
            kept[key] = [_container(container) for container in item]
        elif key not in _FREE_TEXT:
            kept[key] = scrubbed(item)
    return kept


def _container(container: dict[str, Any]) -> dict[str, Any]:
    def harmless(variable: dict[str, Any]) -> str:
        value = variable.get("value", "")
        return (
            value if _RUNTIME_VARIABLE.fullmatch(variable["name"]) else " ".join(_RUNTIME_WORD.findall(value))
        )

    command = " ".join((*container.get("command", ()), *container.get("args", ())))
    return {key: container[key] for key in _CONTAINER_KEYS if key in container} | {
        # The checksum still tells one command from another, and is too short to give a secret away.
        "command": [*_RUNTIME_WORD.findall(command), f"{zlib.crc32(command.encode()) % 2**16:04x}"],
        "env": [
            {"name": one["name"], "value": harmless(one)} for one in container.get("env", ()) if harmless(one)
        ],
    }
