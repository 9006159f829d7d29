"""Logs as one JSON object a line, and Prometheus metrics."""

import datetime
import json
import logging
from collections.abc import Callable, Iterable, Iterator

from prometheus_client import REGISTRY, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

CALLS = Counter("hashmesh_calls", "Calls answered.", ["method", "code"])
CALL_SECONDS = Histogram(
    "hashmesh_call_seconds",
    "Time to answer a call.",
    ["method"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
)
_LOGGER = logging.getLogger("hashmesh")


def log(event: str, level: int = logging.INFO, trace: bool = False, **fields: object) -> None:
    _LOGGER.log(level, event, exc_info=trace, extra={"fields": fields})


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.datetime.fromtimestamp(record.created, datetime.UTC).isoformat(
            timespec="milliseconds"
        )
        line = {"time": time, "level": record.levelname.lower(), "event": record.getMessage()}
        if record.exc_info:
            line["trace"] = self.formatException(record.exc_info)
        return json.dumps(line | getattr(record, "fields", {}), default=str)


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], force=True)
    _LOGGER.setLevel(logging.INFO)


def gauge(name: str, meaning: str, label: str, read: Callable[[], Iterable[tuple[str, float]]]) -> None:
    """A metric that is read when it is scraped."""

    class Reader(Collector):
        def collect(self) -> Iterator[GaugeMetricFamily]:
            family = GaugeMetricFamily(name, meaning, labels=[label])
            for labelled, value in read():
                family.add_metric([labelled], value)
            yield family

    REGISTRY.register(Reader())
