"""Docker Swarm: services that opt in by label, and configs for what the controller must remember."""
