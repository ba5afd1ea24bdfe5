"""What a port is used for."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

_SIDE_WORDS = re.compile(
    r"(c|http)?metrics?|prom|prometheus|exporter|monitoring|telemetry|stats|pprof|profiling"
    r"|health(z|checks?|port|probe)?|liveness|livez|readiness|readyz?|probes?"
)
_GRPC_PORT = 50051
# Databases, caches and brokers, which do not answer HTTP: by number, and by a word in a name.
STORE_PORTS = {
    *(1433, 1521, 1883, 2181, 3306, 4222, 5432, 5671, 5672, 6379, 6432, 7687, 9042, 9092),
    *(11211, 26257, 26379, 27017, 28015),
}
# Those that do answer HTTP, by their image's name.
HTTP_STORES = {
    "elasticsearch": 9200,
    "opensearch": 9200,
    "solr": 8983,
    "etcd": 2379,
    "influxdb": 8086,
    "couchdb": 5984,
    "clickhouse-server": 8123,
}
_STORE_WORDS = {
    *("postgres", "postgresql", "postgis", "pgbouncer", "mysql", "mariadb", "percona", "mssql"),
    *("mongo", "mongodb", "redis", "valkey", "memcache", "memcached", "cassandra", "scylla", "cql"),
    *("cockroach", "kafka", "rabbitmq", "amqp", "mqtt", "zookeeper", "db", "database", "sql"),
}
_HTTP_PORTS = (80, 443, 3000, 5000, 8000, 8080)
_HTTP_WORDS = {"http", "https", "web", "ui", "api", "rest"}


def words_in(text: str) -> list[str]:
    return re.findall(r"[a-z]+", text[:256].lower())


@lru_cache(maxsize=1024)
def _use(name: str) -> Literal["", "side", "http"]:
    words = words_in(name)
    if any(map(_SIDE_WORDS.fullmatch, words)) and not {"api", "web", "ui"}.intersection(words):
        return "side"
    return "http" if _HTTP_WORDS.intersection(words) else ""


def is_side_port(name: str) -> bool:
    """Whether a port's name says plainly that it is for metrics or health."""
    return _use(name[:64]) == "side"


def is_http_port(name: str, number: int | None) -> bool:
    return _use(name[:64]) == "http" or number in _HTTP_PORTS


def is_grpc_port(name: str, number: object) -> bool:
    return number == _GRPC_PORT or ("grpc" in name.lower() and "grpc-web" not in name.lower())


def names_a_store(name: str) -> bool:
    """Whether a port or a program of this name is a database's, or the like."""
    return not _STORE_WORDS.isdisjoint(words_in(name))


def scraped_port(annotations: Mapping[str, str]) -> str | None:
    """The port that annotations ask Prometheus to scrape; "" if they name none."""
    if annotations.get("prometheus.io/scrape", "").lower() != "true":
        return None
    return annotations.get("prometheus.io/port", "")
