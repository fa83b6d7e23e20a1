"""Where input comes from: files, Prometheus and the generated sample."""
