"""The command line of k8s-grace-webhook."""

import argparse
import base64
import re
from collections.abc import Callable
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from cryptography import x509

from k8s_grace_certs.configurations import authorities_in
from k8s_grace_engine.base import config
from k8s_grace_engine.base.settings import duration
from k8s_grace_engine.base.spelling import shown, unknown
from k8s_grace_engine.rules import RULES

T = TypeVar("T")
_UNITS = {"s": 1, "m": 60, "h": 3600}


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(description="The admission webhook.")
    top.add_argument("--version", action="version", version=f"%(prog)s {version('k8s-grace')}")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    serve = commands.add_parser(
        "serve", help="answer admission reviews over TLS", allow_abbrev=False
    )
    add = serve.add_argument
    add("--host", default="127.0.0.1", help="address to listen on, or * for all (127.0.0.1)")
    add("--port", type=_checked(_port), default=8443, help="port to listen on (8443)")
    add("--namespace", type=_checked(_name), help="its own namespace, which it leaves alone")
    add("--audit", action="store_true", help="log and count what would change; change nothing")
    add(
        "--shutdown-delay",
        type=_checked(duration),
        metavar="TIME",
        help="keep serving this long after SIGTERM (10; on loopback, 0)",
    )
    add(
        "--service-account",
        type=Path,
        metavar="DIR",
        help="holds the token and ca.crt for the API server (the Pod's own)",
    )

    add = serve.add_argument_group("agents (none without an image)").add_argument
    add("--agent-image", type=_checked(_image), metavar="IMAGE", help="built from agents/")
    add(
        "--agent-pull-secret",
        type=_checked(_name),
        action="append",
        default=[],
        metavar="NAME",
        help="add this to the imagePullSecrets of a Pod that gets one; may be repeated",
    )

    group = serve.add_argument_group("certificates (a throwaway one by default)")
    source = group.add_mutually_exclusive_group().add_argument
    source("--cert-dir", type=Path, metavar="DIR", help="serve tls.crt and tls.key from here")
    name, lifetime = _checked(_name), _checked(_lifetime)
    source("--cert-secret", type=name, metavar="NAME", help="issue and renew them in this Secret")
    add = group.add_argument
    add("--cert-name", type=name, metavar="HOST", help="refuse files that are not for this host")
    add(
        "--ca-bundle",
        type=_checked(_bundle),
        metavar="BASE64",
        help="or not signed by one of these",
    )
    add("--webhook-configuration", type=name, metavar="NAME", help="keep its caBundle right")
    add("--cert-lifetime", type=lifetime, metavar="TIME", help="of the serving pair (8760h)")
    add("--ca-lifetime", type=lifetime, metavar="TIME", help="of the CA (87600h)")

    add = serve.add_argument_group("findings on workloads (/validate)").add_argument
    add(
        "--deny-on",
        choices=("never", "error", "warning"),
        default="never",
        help="deny for a finding this severe (never)",
    )
    for flag, meaning in ("--select", "also run"), ("--ignore", "do not run"):
        rules = _checked(_rules)
        add(flag, type=rules, action="extend", default=[], metavar="RULE", help=f"{meaning} it")
    config.add_flags(serve)
    return top


def _checked(parse: Callable[[str], T]) -> Callable[[str], T]:
    """argparse would replace a ValueError's advice with "invalid value"."""

    def checked(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"cannot be {shown(text)}: {error}") from None

    return checked


def _port(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or int(text) > 65535:
        raise ValueError("write a number up to 65535")
    return int(text)


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?", text):
        raise ValueError("a Kubernetes name has lower-case letters, digits, - and .")
    return text


def _image(text: str) -> str:
    """A name that the kubelet cannot parse would keep every Pod with an agent from starting."""
    host = r"([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(:[0-9]+)?/"
    part = r"[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*"
    pattern = rf"({host})?{part}(/{part})*(:\w[\w.-]{{0,127}})?(@sha(256|512):[0-9a-f]{{64,128}})?"
    if text and not re.fullmatch(pattern, text, re.ASCII):
        raise ValueError("write an image's name, such as registry.example.com/agents:1.0")
    return text


def _lifetime(text: str) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,6})([smh])", text)
    if not match or (seconds := int(match[1]) * _UNITS[match[2]]) < 10:
        raise ValueError("write at least 10s, in s, m or h, such as 2160h")
    return timedelta(seconds=seconds)


def _bundle(text: str) -> list[x509.Certificate]:
    if authorities := authorities_in(base64.b64decode(text)):
        return authorities
    raise ValueError("write PEM certificates in base64, as in a caBundle")


def _rules(text: str) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in RULES and name != "all":
            raise ValueError(unknown("rule", name, RULES))
    return list(RULES) if "all" in names else names
