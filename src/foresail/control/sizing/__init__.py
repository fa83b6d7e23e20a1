"""Live sizing on any platform: what to change, one replica first, and when to take it back."""
