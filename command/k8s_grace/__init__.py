"""The k8s-grace command, which kubectl also runs as `kubectl grace`."""
