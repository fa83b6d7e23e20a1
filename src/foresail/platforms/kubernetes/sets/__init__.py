"""AutoscalerSets: one Autoscaler for each workload that a set selects."""
