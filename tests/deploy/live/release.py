"""The chart, installed in a namespace of its own that enforces the restricted pod security level."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.deploy.live import checks
from tests.deploy.shell import HASHMESH, ROOT, run, until

CHART = ROOT / "deploy/chart"
_REPOSITORY, _, _TAG = checks.IMAGE.rpartition(":")
_IMAGE = ("--set-string", f"image.repository={_REPOSITORY},image.tag={_TAG}")
_COORDINATORS = 2


class Release:
    def __init__(self, folder):
        self.namespace, self.certs, self.admin = checks.unique_name(), folder, folder / "admin"
        self.vertices = 3
        run("kubectl", "create", "namespace", self.namespace)
        levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        run("kubectl", "label", "namespace", self.namespace, *levels)

    def kubectl(self, *arguments, runner=run, **options):
        return runner("kubectl", "--namespace", self.namespace, *arguments, **options)

    def helm(self, *arguments, runner=run):
        return runner("helm", "--namespace", self.namespace, *arguments)

    def chart(self, verb, vertices, *options, runner=run):
        return self.helm(
            verb, "hashmesh", CHART, *_IMAGE, f"--set=vertices={vertices}", *options, runner=runner
        )

    def apply_secret(self, vertices):
        options = ("--vertices", vertices, "--namespace", self.namespace, "--dir", self.certs)
        self.kubectl("apply", "--server-side", "-f", "-", input=run(*HASHMESH, "deploy", "secret", *options))

    def pods(self):
        listed = self.kubectl("get", "pods", "--selector=app.kubernetes.io/name=hashmesh", "--output=json")
        return {pod["metadata"]["name"]: pod for pod in json.loads(listed)["items"]}

    def settle(self):
        """Wait until the pods that should run are ready, and no others are left."""
        for workload in ("statefulset/hashmesh-vertex", "deployment/hashmesh-coordinator"):
            self.kubectl("rollout", "status", workload, "--timeout=400s")

        def settled():
            pods = self.pods().values()
            return len(pods) == self.vertices + _COORDINATORS and all(map(_serves, pods))

        until(settled, "every pod is ready")

    @contextmanager
    def forwarded(self):
        with self.kubectl("port-forward", "service/hashmesh", ":50050", runner=_started) as process:
            try:
                yield re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())[0]
            finally:
                process.terminate()

    def contents(self):
        self.settle()
        with self.forwarded() as address:
            everyone = checks.names(self.vertices)
            until(lambda: checks.healthy_vertices(address, self.admin) == everyone, "every vertex answers")
            return checks.contents(address, self.admin)

    def start_client(self):
        """A pod, because a forwarded port leads to one coordinator and ends with it."""
        self.kubectl("create", "secret", "generic", "admin", f"--from-file={self.admin}")
        confined = {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        container = {
            "name": "client",
            "image": checks.IMAGE,
            "command": ["sleep", "infinity"],
            "securityContext": confined,
            "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
        }
        volumes = [{"name": "tls", "secret": {"secretName": "admin"}}]
        spec = {"containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 1}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "client"}, "spec": spec}
        self.kubectl("create", "-f", "-", input=json.dumps(pod))
        self.kubectl("wait", "--for=condition=Ready", "pod/client", "--timeout=240s")

    @contextmanager
    def queried(self, during):
        """Search through the Service all through the block. A search may fail, but never mislead."""
        loop = ("python", "-c", Path(__file__).with_name("query_loop.py").read_text(), "hashmesh:50050")
        with self.kubectl("exec", "--stdin", "client", "--", *loop, runner=_started) as process:
            assert process.stdout.readline() == "started\n"
            yield
            self.settle()
            tally = json.loads(process.communicate()[0])
        checks.figure(f"searches during {during}: {tally}")
        assert tally["right"]
        assert not tally["wrong"]


def _started(*command):
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _serves(pod):
    conditions = {condition["type"]: condition["status"] for condition in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]
