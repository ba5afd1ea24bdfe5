"""The k8s-grace-webhook command."""

from k8s_grace_engine.base.settings import SettingError

from .flags import parser


def main(argv: list[str] | None = None) -> None:
    command = parser()
    flags = command.parse_args(argv)
    from .server import serve  # a second of imports, which --help and a typo are spared

    try:
        serve(flags)
    except SettingError as error:
        command.exit(2, f"{command.prog}: {error}\n")
    except KeyboardInterrupt:
        command.exit(130)
