"""What a workload, a Pod and a container are, as far as stopping them goes."""
