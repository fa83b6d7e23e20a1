"""Whether a webhook will add a container to a pod, going by the marks that ask for one."""

from foresail.model.scheduling import Labels, label

SWITCHES = (
    *("linkerd.io/inject", "kuma.io/sidecar-injection", "dapr.io/enabled", "gke-gcsfuse/volumes"),
    *("consul.hashicorp.com/connect-inject", "sidecar.opentelemetry.io/inject"),
)
"""A pod's own value overrides its namespace's."""
ISTIO, VAULT = "sidecar.istio.io/inject", "vault.hashicorp.com/agent-inject"
VAULT_INIT_ONLY = "vault.hashicorp.com/agent-pre-populate-only"
ANNOTATIONS = (*SWITCHES, ISTIO, VAULT, VAULT_INIT_ONLY)
_OFF = ("", "false", "disabled", "no", "n", "off", "0")


def expects_sidecar(pod: Labels, namespace: Labels, *, host_network: bool) -> bool:
    """Say whether a sidecar will be injected, from the labels and annotations of the pod and of its
    namespace.
    """
    return (
        any(_is_on(label(pod, key) or label(namespace, key)) for key in SWITCHES)
        or (_is_on(label(pod, VAULT)) and not _is_on(label(pod, VAULT_INIT_ONLY)))
        or (not host_network and _in_istio(pod, namespace))
    )


def _in_istio(pod: Labels, namespace: Labels) -> bool:
    whole = label(namespace, "istio-injection")
    revision = label(pod, "istio.io/rev") or label(namespace, "istio.io/rev")
    return whole != "disabled" and _is_on(label(pod, ISTIO) or whole or revision)


def _is_on(value: str) -> bool:
    return value.lower() not in _OFF
