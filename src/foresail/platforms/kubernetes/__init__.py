"""The controller on Kubernetes."""
