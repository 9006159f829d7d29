import stat

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass

import hashmesh
from hashmesh_proto.v1 import coordinator_pb2, peer_pb2, relay_pb2, site_pb2, vertex_pb2
from hashmesh_services import authority
from hashmesh_services.channels import open_channel
from hashmesh_services.tls import Tls
from tests.support.data import blobs
from tests.support.documents import run_shell, shell_blocks
from tests.support.processes import run

Code = grpc.StatusCode
USERS = [f"{role}{site}" for role in ("reader", "writer", "admin") for site in ("", "-v0", "-v1")]
CALLERS = [*USERS, "coordinator", "v0", "v1"]
READS = ["Get", "GetPreviews", "Count", "Search", "SearchStream", "Status", "ListCollections", "GetProgress"]
WRITES = [*READS, "Upsert", "Update", "Delete"]
MODELS = ["Train", "Rollback", "ExportModel", "ImportModel"]
MAY = {"reader": READS, "writer": WRITES, "admin": [*WRITES, *MODELS, "DropCollection", "Backup"]}
METHODS = [
    method
    for module in (coordinator_pb2, relay_pb2, site_pb2, vertex_pb2, peer_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
]


def allowed(caller, service, method):
    """The calls go to the coordinator or to the private vertex v0, and chunks claim to come from v1."""
    role, _, site = caller.partition("-")
    return {
        "CoordinatorService": method in MAY.get(role, []),
        "SiteService": method in MAY.get(role, []) and site == "v0",
        "VertexService": caller == "coordinator",
        "RelayService": caller == "coordinator",
        "PeerService": caller == "v1",
    }[service]


@pytest.fixture(scope="module")
def certs(tmp_path_factory):
    root = tmp_path_factory.mktemp("security")
    run("topology", "generate", "--vertices", 2, "-o", "mesh.yaml", cwd=root, check=True)
    run("certs", "init", "--topology", "mesh.yaml", cwd=root, check=True)
    run("certs", "add", "reader-v0", "--role", "reader", "--site", "v0", cwd=root, check=True)
    for user in set(USERS) - {"admin", "reader-v0"}:
        authority.issue(root / "certs", user, user.partition("-")[0], 1, user.partition("-")[2])
    authority.create_authority(root / "other")
    authority.issue(root / "other", "admin", "admin", 1, "v0")
    return root / "certs"


@pytest.fixture(scope="module")
def cluster(certs):
    with hashmesh.LocalCluster(2, shared=False, tls=certs, relays=1) as cluster:
        yield cluster


def outcome(channel, method):
    request = GetMessageClass(method.input_type)(**{"sender": "v1"} if method.name == "Deliver" else {})
    if "collection" in method.input_type.fields_by_name:
        request.collection = "absent"
    call = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
    replies = call(iter([request.SerializeToString()]), timeout=60)
    try:
        list(replies)
    except grpc.RpcError as error:
        answered = bool(error.trailing_metadata())
        return (
            "denied" if error.code() == Code.PERMISSION_DENIED else "admitted" if answered else error.code()
        )
    return "admitted"


def outcomes(cluster, connect):
    with connect(cluster.address) as coordinator, connect(cluster.vertices["v0"]) as vertex:
        return {
            (service := method.containing_service.name, method.name): outcome(
                coordinator if service in ("CoordinatorService", "RelayService") else vertex, method
            )
            for method in METHODS
        }


@pytest.mark.parametrize("caller", CALLERS)
def test_every_call_against_every_role(cluster, certs, caller):
    found = outcomes(cluster, lambda address: open_channel(address, Tls.read(certs / caller)))
    assert found == {call: "admitted" if allowed(caller, *call) else "denied" for call in found}


@pytest.mark.parametrize("stranger", ["plaintext", "no certificate", "another authority"])
def test_every_call_refuses_a_stranger(cluster, certs, stranger):
    ours, theirs = (certs / "ca.crt").read_bytes(), Tls.read(certs.parent / "other/admin")
    connect = {
        "plaintext": grpc.insecure_channel,
        "no certificate": lambda address: grpc.secure_channel(address, grpc.ssl_channel_credentials(ours)),
        "another authority": lambda address: open_channel(address, Tls(ours, theirs.certificate, theirs.key)),
    }[stranger]
    assert set(outcomes(cluster, connect).values()) == {Code.UNAVAILABLE}


@pytest.fixture(scope="module")
def loaded(cluster, certs):
    for number, (name, address) in enumerate(cluster.vertices.items()):
        vectors, classes = blobs(150, 3, seed=number)
        hashmesh.Client(address, tls=certs / f"writer-{name}").upsert(vectors, labels=classes)
    return cluster


def test_a_mesh_trains_and_searches_over_mutual_tls(loaded, certs):
    model = hashmesh.Client(loaded.address, tls=certs / "admin").train(anchors=30).model
    found = hashmesh.Client(loaded.address, tls=certs / "reader").search([1, 0, 0], 100)
    assert (found.model, set(found.vertices[0])) == (model.id, {"v0", "v1"})
    assert "relay set aside" not in loaded.log_file("coordinator").read_text()
    with pytest.raises(hashmesh.UnavailableError, match="may need a certificate"):
        hashmesh.Client(loaded.address, timeout=1).count()


def test_the_documented_grpcurl_call_with_certificates(loaded, certs, grpcurl):
    (block,) = (block for block in shell_blocks("docs/security.md") if "grpcurl" in block)
    assert '"hits"' in run_shell(block, certs.parent, loaded.address)


def test_a_vertex_is_known_by_its_certificate_not_by_its_address(loaded, certs):
    text, (first, second) = loaded.topology_file.read_text(), loaded.vertices.values()
    loaded.topology_file.write_text(text.replace(first, "@").replace(second, first).replace("@", second))
    try:
        vertices = hashmesh.Client(loaded.address, tls=certs / "reader").status().vertices.values()
        assert all("cannot be reached" in vertex.problem for vertex in vertices)
    finally:
        loaded.topology_file.write_text(text)


def test_servers_refuse_an_open_port_without_tls_and_a_certificate_of_another(certs, tmp_path):
    vertex = ["vertex", "--name", "v0", "--data-dir", tmp_path / "v0"]
    for arguments, message in [
        ([*vertex, "--listen", "0.0.0.0:0"], "beyond loopback"),
        (["coordinator", "--topology", certs.parent / "mesh.yaml", "--listen", "[::]:0"], "beyond loopback"),
        ([*vertex, "--tls", certs / "v1"], "is for vertex v1, not vertex v0"),
        (["certs", "init", "--dir", certs], "has an authority already"),
    ]:
        result = run(*arguments)
        assert (result.returncode, message in result.stderr) == (1, True), result.stderr


def test_keys_are_private_to_their_owner(certs):
    assert not [path for path in (certs, *certs.rglob("*")) if stat.S_IMODE(path.stat().st_mode) & 0o077]
