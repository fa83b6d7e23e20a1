"""A generated service whose HPA runs far too cold."""

import numpy as np
from builders.histories import daily_load
from builders.shop import MIB, STEP, hpa, used, workload


def cold(*, labels=None, load=None, **columns):
    """Two weeks under a target of 30% of one core. The load alternates, so a longer window pays."""
    if load is None:
        load = daily_load(14, step=STEP, peak=8, noise=0.03)
        load *= np.where(np.arange(len(load)) % 2, 1, 0.6)
    replicas = np.maximum(2, np.ceil(np.maximum(np.roll(load, 2), np.roll(load, 3)) / 0.3))
    rows = used(
        "web",
        replicas,
        peak=8,
        days=14,
        load=load,
        cpu=load / replicas,
        memory=7000 * MIB,
        memory_request=8192 * MIB,
        **columns,
    )
    return rows.with_labels(**{"load_unit": "cores", "capacity_basis": "learned", **(labels or {})})


def manifests(least=1, **spec):
    scaler = hpa("web", least, 60, target=30)
    scaler["spec"] |= spec
    return [workload("web", 20, memory="8Gi"), scaler]
