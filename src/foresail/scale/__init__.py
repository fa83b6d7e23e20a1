"""How many replicas: one policy a file, and the guards that adjust them."""
