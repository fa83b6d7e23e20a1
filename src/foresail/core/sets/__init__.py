"""What a set of workloads decides on any platform: how far each may go, and what it gets back."""
