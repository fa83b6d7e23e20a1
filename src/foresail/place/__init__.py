"""Which server: packing, filters, scores, affinity and consolidation."""
