import contextlib
import re
from functools import partial
from urllib.parse import urlsplit

import httpx
import kubernetes_validate

from tests.ops.containers import PASSWORD, Host, manifests, pods
from tests.ops.scraping import get, samples
from tests.support.waiting import wait_until
from tests.support.wire import api, say
from threadwire.settings import Settings

VERSION = "1.37"


def find(kind, name):
    return next(one for one in manifests() if (one["kind"], one["metadata"]["name"]) == (kind, name))


class Pod:
    def __init__(self, host, name):
        self.grace = pods()[name]["terminationGracePeriodSeconds"]
        [self.spec] = pods()[name]["containers"]
        variables = {entry["name"]: entry.get("value", PASSWORD) for entry in self.spec["env"]}
        command = [*self.spec["command"], *self.spec.get("args", [])]
        command = [re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], part) for part in command]
        self.container = host.container(command, variables).start()
        self.ports = {port["name"]: self.container.ports[port["containerPort"]] for port in self.spec["ports"]}

    def wait_ready(self):
        for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
            self.container.wait_until(partial(self._passes, self.spec.get(kind, {})))

    def _passes(self, probe):
        if request := probe.get("httpGet"):
            with contextlib.suppress(httpx.TransportError):
                return get(self.ports[request["port"]], request["path"]).status_code == 200
            return False
        if "exec" in probe:
            return self.container.passes(probe["exec"]["command"])
        return not probe or probe["tcpSocket"]["port"] in self.ports


def test_the_manifests_match_the_schemas():
    built_in = [manifest for manifest in manifests() if not manifest["apiVersion"].startswith("keda.sh/")]
    assert len(built_in) == len(manifests()) - 1
    for manifest in built_in:
        kubernetes_validate.validate(manifest, VERSION, strict=True)


def test_workers_have_time_to_drain():
    assert pods()["worker"]["terminationGracePeriodSeconds"] > Settings().drain_seconds + 6


async def test_the_pods_pass_their_probes_and_the_autoscaler_sees_the_queue(tmp_path):
    [trigger] = find("ScaledObject", "worker")["spec"]["triggers"]
    url = urlsplit(trigger["metadata"]["url"])
    [port] = find("Service", url.hostname.split(".")[0])["spec"]["ports"]
    assert (url.port, url.path) == (port["port"], "/metrics")

    def demand():
        scraped = {sample.name: sample.value for sample in samples(gateway.ports[port["targetPort"]])}
        return scraped[trigger["metadata"]["valueLocation"]]

    host = Host(tmp_path)
    with host.cleanup:
        redis, gateway, worker = (Pod(host, name) for name in ("redis", "gateway", "worker"))
        for pod in (redis, gateway, worker):
            pod.wait_ready()
        key = gateway.container.execute(["threadwire", "keys", "create", "--tenant", "acme"], text=True).stdout.strip()

        assert worker.container.stop(worker.grace) == 0
        async with api(gateway.container, {"x-api-key": key}) as http:
            (await http.post("/runs", json={"input": say("hello")})).raise_for_status()
        assert demand() == 1
        worker.container.start()
        await wait_until(lambda: demand() == 0)
        assert gateway.container.stop(gateway.grace) == 0
