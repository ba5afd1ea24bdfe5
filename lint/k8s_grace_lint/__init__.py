"""The k8s-grace-lint command. pipeline.py shows a run from end to end. No name here is public."""
