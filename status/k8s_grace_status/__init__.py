"""The k8s-grace status command. Internal: no name here is public."""
