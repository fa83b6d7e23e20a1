"""What the sizes that changed within a history really saved."""

from foresail.model.pods import Resources, total
from foresail.size.recommendation import Recommendation


def freed_by_changes(advice: Recommendation) -> Resources:
    """Return the requests that a workload's latest changes have freed, on average. A rise is negative.

    Replicas that an autoscaler added at the same load are charged, with all that their pods request.
    """
    changes = [change for found in advice.findings.values() for change in found.changes if change.latest]
    extra = max((change.extra_pods for change in changes), key=abs, default=0.0)
    smaller = (
        {change.resource: (old - new) * ((advice.pods if change.pods is None else change.pods) - extra)}
        for change in changes
        if (old := change.before.request) and (new := change.after.request)
    )
    charged = (
        {resource: -extra * request for resource, request in found.ran_at.items()}
        for found in advice.findings.values()
        if extra
    )
    return total([*smaller, *charged])
