"""One pool at a time: the nodes that its autoscaler would run, and the types that would cost least."""
