"""Finding the files, charts and kustomizations to check."""
