"""Each platform reads a snapshot and applies an order, as `control.protocols` asks."""
