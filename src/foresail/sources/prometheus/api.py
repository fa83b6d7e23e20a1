"""The present cluster from the Kubernetes API, without what could be a credential."""

import os
import re
import zlib
from importlib import import_module
from pathlib import Path
from typing import Any

from foresail.model.errors import InputError
from foresail.sources.cluster.nodes import KEEP_ANNOTATIONS as NODE_ANNOTATIONS
from foresail.sources.cluster.pods import KEEP_ANNOTATIONS as POD_ANNOTATIONS

_KINDS = {
    "core_v1": "Pod Node Namespace LimitRange ResourceQuota PersistentVolumeClaim PersistentVolume",
    "apps_v1": "Deployment StatefulSet DaemonSet ReplicaSet",
    "batch_v1": "Job CronJob",
    "autoscaling_v2": "HorizontalPodAutoscaler",
    "policy_v1": "PodDisruptionBudget",
    "storage_v1": "StorageClass CSINode",
    "node_v1": "RuntimeClass",
}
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
    import httpx2
    import lightkube
    import yaml

    objects, refused = [], []
    try:
        load = (
            lightkube.KubeConfig.from_service_account
            if kubeconfig.is_dir()
            else lightkube.KubeConfig.from_file
        )
        client = lightkube.Client(load(kubeconfig).get(context), timeout=httpx2.Timeout(60, connect=10))
        for module, kinds in _KINDS.items():
            for kind in kinds.split():
                try:
                    objects += _list(client, getattr(import_module(f"lightkube.resources.{module}"), kind))
                except lightkube.ApiError as error:
                    if kind == "Pod" or error.status.code not in (403, 404):
                        raise
                    refused.append(kind)
    except httpx2.HTTPStatusError as error:
        cause = f"listing answered {error.response.status_code}"
    except httpx2.HTTPError as error:
        cause = f"it cannot be reached ({type(error).__name__})"
    except (lightkube.ConfigError, yaml.YAMLError, OSError, AttributeError, KeyError, TypeError, ValueError):
        cause = "the file or its context cannot be used"  # their messages may quote the file
    else:
        return objects, refused
    raise InputError(
        f"The Kubernetes API of {kubeconfig} was not read: {cause}. Check --kubeconfig and --context."
    )


def _list(client: Any, resource: Any) -> list[Any]:
    from lightkube.core.resource import NamespacedResource, api_info

    definition = api_info(resource).resource
    where = {"namespace": "*"} if issubclass(resource, NamespacedResource) else {}
    named = {"apiVersion": definition.api_version, "kind": definition.kind}
    return [scrubbed(item.to_dict()) | named for item in client.list(resource, chunk_size=500, **where)]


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
