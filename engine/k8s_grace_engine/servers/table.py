"""What is known of each server. docs/servers.md is made from it."""

from . import readers
from .model import Option, Server

SERVERS = (
    Server(
        "Spring Boot",
        "app",
        readers.spring,
        signs=("spring", "server_shutdown", "server.shutdown", "shutdown-phase"),
        agent="java",
    ),
    Server(
        "gunicorn",
        "app",
        readers.gunicorn,
        programs=("gunicorn",),
        signs=("gunicorn_cmd_args", "--graceful-timeout"),
        timeout=Option(("--graceful-timeout",)),
        agent="python",
    ),
    Server(
        "uvicorn",
        "app",
        readers.uvicorn,
        programs=("uvicorn",),
        signs=("uvicorn_timeout", "--timeout-lame-duck", "--timeout-graceful-shutdown"),
        wait=Option(("--timeout-lame-duck",), "UVICORN_TIMEOUT_LAME_DUCK"),
        timeout=Option(("--timeout-graceful-shutdown",), "UVICORN_TIMEOUT_GRACEFUL_SHUTDOWN"),
        agent="python",
    ),
    Server(
        "Celery", "worker", readers.celery, programs=("celery",), timeout=Option(("--time-limit",))
    ),
    Server(
        "Sidekiq",
        "worker",
        readers.sidekiq,
        programs=("sidekiq", "sidekiqswarm"),
        timeout=Option(("-t", "--timeout")),
    ),
    Server("Puma", "app", readers.plain, programs=("puma",)),
    Server(
        "nginx",
        "proxy",
        readers.plain,
        programs=("nginx", "openresty"),
        images=("nginx", "nginx-unprivileged", "openresty"),
    ),
    Server(
        "php-fpm", "backend", readers.plain, programs=("php-fpm",), images=("php-fpm", "php:*fpm*")
    ),
    Server(
        "Traefik",
        "proxy",
        readers.traefik,
        programs=("traefik",),
        images=("traefik",),
        signs=("transport.lifecycle.", "traefik_entrypoints_"),
        wait=Option(("--entryPoints.NAME.transport.lifeCycle.requestAcceptGraceTimeout",)),
    ),
    Server("Envoy", "proxy", readers.plain, programs=("envoy",), images=("envoy",)),
    Server("HAProxy", "proxy", readers.plain, programs=("haproxy",), images=("haproxy",)),
)
