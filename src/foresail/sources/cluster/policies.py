"""Kubernetes HPAs, disruption budgets, quotas and LimitRanges."""

from collections.abc import Iterator

from foresail.model.cluster_pods import Ref
from foresail.model.cluster_policies import Budget, Hpa, HpaMetric, LimitRange, Portion, Quota
from foresail.sources.cluster.fields import Field
from foresail.sources.cluster.pods import RESOURCE_NAMES, controller_of
from foresail.sources.cluster.rules import label_selector

METRIC_TYPES = ("Resource", "ContainerResource", "Pods", "Object", "External")


def identity(thing: Field) -> tuple[str, str]:
    """Its name and namespace."""
    metadata = thing["metadata"]
    name = metadata["name"] or metadata["generateName"] or metadata["name"].needed()
    return name.text(), metadata["namespace"].text("default")


def hpa_from(hpa: Field) -> Hpa:
    (name, namespace), spec, owner = identity(hpa), hpa["spec"], controller_of(hpa)
    target = spec["scaleTargetRef"]
    on_cpu = HpaMetric(
        "Resource", "cpu", "Utilization", spec["targetCPUUtilizationPercentage"].count(80) / 100
    )
    return Hpa(
        name,
        Ref(target["kind"].text("Deployment"), namespace, target["name"].needed().text()),
        spec["minReplicas"].count(1),
        spec["maxReplicas"].needed().count(),
        tuple(map(_metric, spec["metrics"])) or (on_cpu,),
        scaled_object=owner.name if owner and owner.kind == "ScaledObject" else None,
        document=hpa.value,
    )


def budget_from(budget: Field) -> Budget:
    spec = budget["spec"]
    return Budget(
        *identity(budget),
        label_selector(spec["selector"]),
        _portion(spec["minAvailable"]),
        _portion(spec["maxUnavailable"]),
        evicts_unready=spec["unhealthyPodEvictionPolicy"].text() == "AlwaysAllow",
    )


def quota_from(quota: Field) -> Quota:
    spec = quota["spec"]
    hard, used = (
        {f"requests.{key}" if key in RESOURCE_NAMES else key: amount for key, amount in amounts.items()}
        for amounts in (spec["hard"].quantities(), quota["status"]["used"].quantities())
    )
    selected = (one["scopeName"].text() for one in spec["scopeSelector"]["matchExpressions"])
    return Quota(*identity(quota), hard, used, (*spec["scopes"].texts(), *selected))


def limit_ranges_from(limit_range: Field) -> Iterator[LimitRange]:
    for item in limit_range["spec"]["limits"]:
        least, most, ratio = (item[key].quantities() for key in ("min", "max", "maxLimitRequestRatio"))
        if item["type"].text() == "Pod":
            yield LimitRange(*identity(limit_range), "Pod", least, most, max_ratio=ratio)
        elif item["type"].text() == "Container":
            limits = most | item["default"].quantities()
            requests = least | limits | item["defaultRequest"].quantities()
            yield LimitRange(*identity(limit_range), "Container", least, most, limits, requests, ratio)


def _metric(metric: Field) -> HpaMetric:
    kind = metric["type"].needed().choice(*METRIC_TYPES)
    source = metric[kind[0].lower() + kind[1:]].needed()
    name = (source["name"] or source["metric"]["name"] or source["metricName"]).text()
    target, container = source["target"], source["container"].text() or None
    if percent := target["averageUtilization"] or source["targetAverageUtilization"]:
        return HpaMetric(kind, name, "Utilization", percent.count() / 100, container)
    if average := target["averageValue"] or source["targetAverageValue"]:
        return HpaMetric(kind, name, "AverageValue", average.quantity(), container)
    return HpaMetric(kind, name, "Value", (source["targetValue"] or target["value"]).quantity(), container)


def _portion(portion: Field) -> Portion | None:
    if not portion:
        return None
    return portion.parsed(lambda text: Portion(int(text.removesuffix("%")), text.endswith("%")))
