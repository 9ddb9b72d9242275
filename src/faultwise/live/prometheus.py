"""Each asset's fault probabilities, served for Prometheus. They are read only when asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from faultwise.errors import FaultwiseError
from faultwise.live.watcher import Watcher


@contextmanager
def serving_metrics(watcher: Watcher, address: str) -> Iterator[str]:
    """Serve at "[HOST:]PORT", on loopback unless a host is named. Gives the address in use."""
    try:
        url = urlsplit(f"//{address}" if ":" in address else f"//:{address}")
        host, port = url.hostname or "127.0.0.1", int(str(url.port))
    except ValueError:
        raise FaultwiseError(f"--prometheus must be PORT or HOST:PORT, not {address!r}") from None
    registry = CollectorRegistry()
    registry.register(_Collector(watcher))
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        raise FaultwiseError(f"--prometheus {address}: {error}; choose another address") from None
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}/metrics"
    finally:
        server.shutdown()
        server.server_close()


class _Collector:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"faultwise_{name}", meaning, labels=["asset", *labels])

        chances = gauge("fault_probability", "The probability of each fault.", "fault")
        diagnoses = gauge("diagnosis", "The probability of the present diagnosis.", "diagnosis")
        alarms = gauge("alarm", "1 while the diagnosis is a fault.")
        sizes = gauge("size", "Its deviation, in its signal's unit.", "diagnosis")
        cases = gauge("open_case", "1 for each fault with an open case.", "fault")
        seen = gauge("last_message_timestamp_seconds", "When the last message came.")
        samples = CounterMetricFamily("faultwise_samples", "Samples diagnosed.", labels=["asset"])
        skipped = CounterMetricFamily("faultwise_skipped", "Messages skipped.", labels=["reason"])
        for asset in list(self._watcher.assets.values()):
            samples.add_metric([asset.name], asset.samples)
            seen.add_metric([asset.name], asset.seen)
            for fault in asset.cases.open[:]:
                cases.add_metric([asset.name, fault], 1)
            if reply := asset.reply:
                if reply.get("size") is not None:
                    sizes.add_metric([asset.name, reply["diagnosis"]], reply["size"])
                diagnoses.add_metric([asset.name, reply["diagnosis"]], reply["probability"])
                alarms.add_metric([asset.name], int(asset.is_in_alarm))
                for fault, chance in asset.belief.probabilities().items():
                    if fault != asset.model.normal:
                        chances.add_metric([asset.name, fault], chance)
        for reason, count in self._watcher.reporter.skipped.items():
            skipped.add_metric([reason], count)
        yield from (chances, diagnoses, alarms, sizes, cases, seen, samples, skipped)
