import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import TIMEOUT


def get(port, path):
    return httpx.get(f"http://127.0.0.1:{port}{path}", timeout=TIMEOUT, verify=False, trust_env=False)


def metrics_port(process):
    return int(process.env["THREADWIRE_METRICS_PORT"])


def probe(process, path):
    return get(metrics_port(process), path).status_code


def samples(port):
    return [
        sample for family in text_string_to_metric_families(get(port, "/metrics").text) for sample in family.samples
    ]


def measure(process, name, **labels):
    """The sum of the series that have these labels, or None if there are none."""
    values = [
        sample.value
        for sample in samples(metrics_port(process))
        if sample.name == f"threadwire_{name}" and labels.items() <= sample.labels.items()
    ]
    return sum(values) if values else None
