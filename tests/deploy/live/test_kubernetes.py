"""One release goes through all these tests in turn. Each leaves it whole, with the rows it had."""

import os
import shlex
import time

import pytest

from tests.deploy.live.checks import IMAGE, certificate, figure, grpcurl, seed
from tests.deploy.live.release import Release
from tests.deploy.shell import attempt, refusal, run, until


@pytest.fixture(scope="module")
def release(tmp_path_factory, request):
    if load := os.environ.get("LOAD_IMAGE"):
        run(*shlex.split(load), IMAGE)
    release, failures = Release(tmp_path_factory.mktemp("certs")), request.session.testsfailed
    yield release
    if request.session.testsfailed > failures:
        for question in (["get", "pods,events"], ["logs", "--selector=app.kubernetes.io/name", "--prefix"]):
            print(release.kubectl(*question, runner=attempt).stdout)
    run("kubectl", "delete", "namespace", release.namespace, "--wait=false")


@pytest.fixture(scope="module")
def seeded(release):
    """What the mesh holds after the install and the demo."""
    began = time.monotonic()
    release.chart("install", 3)
    release.apply_secret(3)  # second, since the order must not matter
    release.settle()
    figure(
        f"kubernetes, 3 vertices and 2 coordinators: installed and ready in {time.monotonic() - began:.0f} s"
    )
    release.start_client()
    with release.forwarded() as address:
        seed(address, release.admin)
    return release.contents()


def identities(release, role):
    return {name: pod["metadata"]["uid"] for name, pod in release.pods().items() if role in name}


def test_only_a_client_with_a_certificate_is_served(release, seeded):
    for options in (["-cacert", release.certs / "ca.crt"], ["-plaintext"]):
        with release.forwarded() as address:
            assert seeded["hits"][1]["id"] in run(*grpcurl(address, *certificate(release.admin)))
            assert "results" not in refusal(*grpcurl(address, "-connect-timeout=2", *options))


def test_a_container_sees_only_its_own_key(release, seeded):
    search = "grep -rls 'PRIVATE KEY' /tls /tmp /data /run /topology | xargs cat"
    for pod in release.pods():
        party = "v" + pod.rpartition("-")[2] if "vertex" in pod else "coordinator"
        assert (
            release.kubectl("exec", pod, "--", "sh", "-c", search)
            == (release.certs / party / "tls.key").read_text()
        )


def test_deleted_pods_come_back_with_nothing_lost(release, seeded):
    doomed = ["hashmesh-vertex-1", min(identities(release, "coordinator"))]
    before = release.pods()["hashmesh-vertex-1"]["metadata"]["uid"]
    with release.queried("the deletion of a vertex and a coordinator"):
        release.kubectl("delete", "pod", *doomed)
    assert identities(release, "vertex")["hashmesh-vertex-1"] != before
    assert release.contents() == seeded


@pytest.fixture(scope="module")
def upgraded(release, seeded):
    """The vertex pods that ran before the upgrade."""
    assert "has no certificate for v3" in release.chart("upgrade", 5, runner=refusal)
    before = identities(release, "vertex")
    release.apply_secret(5)
    with release.queried("the upgrade from 3 to 5 vertices"):
        release.chart("upgrade", 5)
        release.vertices = 5
    return before


def test_an_upgrade_to_five_vertices_restarts_none_and_loses_nothing(release, seeded, upgraded):
    assert release.contents() == seeded
    assert upgraded.items() < identities(release, "vertex").items()


def test_a_rolling_restart_loses_nothing(release, seeded):
    before = identities(release, "hashmesh")
    with release.queried("a rolling restart"):
        release.kubectl(
            "rollout", "restart", "statefulset/hashmesh-vertex", "deployment/hashmesh-coordinator"
        )
    assert not set(before.values()) & set(identities(release, "hashmesh").values())
    assert release.contents() == seeded


def test_fewer_vertices_are_refused_until_the_revision_is_raised(release, seeded, upgraded):
    """The rows are all on the first three vertices."""
    assert "set revision=1" in release.chart("upgrade", 3, runner=refusal)
    release.helm("rollback", "hashmesh", 1)
    release.vertices = 3
    release.settle()
    with release.forwarded() as address:
        assert "is stale" in refusal(*grpcurl(address, *certificate(release.admin)))
    release.chart("upgrade", 3, "--set=revision=1")
    assert release.contents() == seeded


def test_plain_manifests_take_over_the_volumes_of_an_uninstalled_release(release, seeded):
    release.helm("uninstall", "hashmesh")
    until(lambda: not release.pods(), "the pods are gone")
    manifests = release.chart("template", release.vertices)
    release.kubectl("apply", "--warnings-as-errors", "-f", "-", input=manifests)
    assert release.contents() == seeded
