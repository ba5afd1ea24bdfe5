"""The one error for whatever keeps us from the API server."""


class ClusterError(Exception):
    """In words for the user. It never holds a secret."""
