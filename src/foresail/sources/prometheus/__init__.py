"""History and the present cluster from Prometheus, or from anything that speaks its API."""
