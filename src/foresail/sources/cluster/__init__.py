"""Clusters from Kubernetes and Swarm objects. Only `files` reads anything; the rest takes parsed objects."""
