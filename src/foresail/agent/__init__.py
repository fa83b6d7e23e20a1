"""Measurements of one node and its containers. Nothing here imports NumPy, so the agent stays small."""
