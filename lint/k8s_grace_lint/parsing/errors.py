"""Why a text cannot be parsed."""

MAX_NESTING = 200
TOO_DEEP = f"its nesting is past the limit of {MAX_NESTING} levels"


class Unreadable(Exception):
    """The text cannot be read as kubectl would need to."""

    def __init__(self, cause: str, index: int = 0, context: int | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.index = index
        self.context = index if context is None else context  # where the construct began
