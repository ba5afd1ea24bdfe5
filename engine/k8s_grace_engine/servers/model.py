"""A row of the table, and what it makes of one container."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

# A proxy passes requests on, perhaps to a backend in its Pod. A launcher starts the real server.
Role = Literal["app", "proxy", "backend", "worker", "launcher"]


class Launch(NamedTuple):
    """What a manifest shows of how a server is started."""

    program: str  # "" if the command line does not name it
    arguments: Sequence[str]
    variables: Mapping[str, str]
    image: str


class Timeout(NamedTuple):
    seconds: int
    source: str  # the setting, as a finding names it


class Option(NamedTuple):
    """A setting that holds a time. A flag wins over the variable."""

    flags: tuple[str, ...]
    variable: str = ""
    unit: float = 1  # in seconds


class Server(NamedTuple):
    name: str
    role: Role
    read: Callable[["Server", Launch], "Shutdown | None"]  # None: it is not serving after all
    # How it is recognised: by its program, else by its image, else by a setting of its own.
    programs: tuple[str, ...] = ()
    images: tuple[str, ...] = ()  # the last part of the name, with or without a tag; * is any text
    signs: tuple[str, ...] = ()  # parts of flags and variables, in lower case
    wait: Option | None = None  # for how long it goes on accepting after SIGTERM
    timeout: Option | None = None  # for how long it then lets work finish
    agent: str = ""  # the runtime whose agent drains it
    # For people. Code is in backticks.
    on_sigterm: str = ""
    finish: str = ""  # what to write so that work in flight finishes
    retire: str = ""  # what to write so that kept-alive connections are not cut
    confirmed: str = ""  # the version that tests/servers stops

    @property
    def by_agent(self) -> str:
        return f"with the webhook, annotate it k8s-grace/agent: {self.agent}" if self.agent else ""

    @property
    def finishing(self) -> str:
        """The ways to have work in flight finished, as a finding's help."""
        return "; or, ".join(filter(None, [self.finish.replace("`", ""), self.by_agent]))

    @property
    def retiring(self) -> str:
        return self.by_agent or self.retire.replace("`", "")


class Shutdown(NamedTuple):
    """How a container's server stops. Only what the manifest shows counts."""

    server: Server | None = None
    waits: int = 0  # seconds for which it goes on accepting after SIGTERM
    timeout: Timeout | None = None  # what it may then take to finish its work
    cuts: str = ""  # why work in flight gets no time at all, if it does not

    @property
    def role(self) -> Role:
        return self.server.role if self.server else "app"

    @property
    def is_queue_worker(self) -> bool:
        return self.role == "worker"

    @property
    def needs(self) -> int:
        """Seconds from the end of its wait until it has stopped; 0 if nothing says."""
        return self.timeout.seconds if self.timeout else 0

    @property
    def wait_setting(self) -> str:
        return self.server.wait.flags[0] if self.server and self.server.wait else ""


UNRECOGNISED = Shutdown()
