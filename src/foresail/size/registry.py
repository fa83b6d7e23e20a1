"""Sizing policies by name. Each is imported when it is first used, since the settings read this list."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foresail.size.policy import Context, Policy

POLICIES = {
    "auto": "foresail.size.auto:Auto",
    "sigma": "foresail.size.sigma:Sigma",
    "percentile": "foresail.size.percentile:Percentile",
    "vpa": "foresail.size.vpa:Vpa",
    "krr": "foresail.size.krr:Krr",
}


def policy_for(context: "Context") -> "Policy":
    """The one that the context's settings name."""
    policy: type[Policy] = resolve_name(POLICIES[context.settings.policy])
    return policy(context)
