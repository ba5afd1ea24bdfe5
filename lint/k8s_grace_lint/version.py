"""The linter's version, whether it was installed alone or with the rest."""

from importlib.metadata import distributions


def version() -> str:
    installed = [*distributions(name="k8s-grace-lint"), *distributions(name="k8s-grace")]
    return installed[0].version if installed else "unknown"
