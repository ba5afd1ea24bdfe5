"""Which row of the table a container runs."""

from collections.abc import Iterable, Mapping, Sequence

from .command_line import Command, commands_in
from .model import UNRECOGNISED, Launch, Server, Shutdown
from .table import SERVERS

_BY_PROGRAM = {program: server for server in SERVERS for program in server.programs}
_BY_IMAGE = {image: server for server in SERVERS for image in server.images}
_BY_SIGN = {sign: server for server in SERVERS for sign in server.signs}
_SETTINGS = (
    *("GUNICORN_CMD_ARGS", "UVICORN_TIMEOUT", "UWSGI_", "PM2_KILL", "TRAEFIK_ENTRYPOINTS_"),
    *("SERVER_SHUTDOWN", "SPRING_LIFECYCLE", "SPRING_APPLICATION_JSON", "NPM_CONFIG_SCRIPT_SHELL"),
    *("JAVA_OPT", "JAVA_TOOL_OPT", "JDK_JAVA_OPT", "JVM_OPT", "_JAVA_OPT"),
)
_TIMES = ("TIMEOUT", "GRACE", "TIME_LIMIT", "DELAY")  # what a command line may refer to


def is_setting(variable: str) -> bool:
    """Whether a variable's value may say how a server stops."""
    name = variable.upper().replace(".", "_")
    return name.startswith(_SETTINGS) or any(word in name for word in _TIMES)


def read_shutdown(
    image: str, command: Sequence[str], args: Sequence[str], variables: Mapping[str, str]
) -> Shutdown:
    argv = [*command, *args]
    commands = commands_in(argv, _BY_PROGRAM, variables) if argv else []
    if any(item.program for item in commands):
        return _by_program(commands, image, variables)
    words = [word for item in commands for word in item.arguments]
    launch = Launch("", words, variables, image)
    # A command replaces the image's server, and so does a first argument that is not a flag.
    if not command and (not args or args[0].startswith("-")) and (server := _by_image(image)):
        return server.read(server, launch) or UNRECOGNISED
    if not (words or variables):
        return UNRECOGNISED
    settings = [
        f"{name}={value}" if is_setting(name) else name for name, value in variables.items()
    ]
    text = " ".join([*words, *settings]).lower()
    signed = {server.name: server for sign, server in _BY_SIGN.items() if sign in text}
    return _slowest(server.read(server, launch) for server in signed.values())


def _by_program(commands: list[Command], image: str, variables: Mapping[str, str]) -> Shutdown:
    found = []
    alone = not any(item.in_background for item in commands)
    for item in commands:
        if not (server := _BY_PROGRAM.get(item.program)):
            continue
        # What comes before the last command may only prepare for it, as `nginx -t` does.
        is_last = item is commands[-1]
        if not (is_last or item.in_background or server.role == "app"):
            continue
        # Beside another process a worker is not all that the container does.
        if server.role in ("worker", "launcher") and not (is_last and alone):
            continue
        launch = Launch(item.program, item.arguments, {**variables, **item.variables}, image)
        found.append(server.read(server, launch))
    return _slowest(reversed(found))


def _by_image(image: str) -> Server | None:
    name, _, tag = image.partition("@")[0].rpartition("/")[2].partition(":")
    if "fpm" in tag.split("-"):
        name += ":*fpm*"
    return _BY_IMAGE.get(name)


def _slowest(found: Iterable[Shutdown | None]) -> Shutdown:
    return max(filter(None, found), key=lambda item: item.waits + item.needs, default=UNRECOGNISED)
