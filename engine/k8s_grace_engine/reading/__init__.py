"""From a Kubernetes object to the model."""
