import base64
import json

import pytest

from hashmesh import ConflictError, InvalidInputError


def files(manifest):
    return {name: base64.b64decode(text) for name, text in json.loads(manifest)["data"].items()}


def test_the_secret_holds_the_servers_keys_and_no_other(deploy, tmp_path):
    expected = {"ca.crt": "ca.crt"}
    for name in ("coordinator", "v0", "v1"):
        expected |= {f"{name}.crt": f"{name}/tls.crt", f"{name}.key": f"{name}/tls.key"}
    found = files(deploy("secret", "--vertices", 2))
    assert found == {key: (tmp_path / "certs" / path).read_bytes() for key, path in expected.items()}


def test_more_vertices_leave_the_certificates_in_use_as_they_are(deploy):
    before, after = (files(deploy("secret", "--vertices", count)) for count in (1, 2))
    assert after.keys() - before.keys() == {"v1.crt", "v1.key"}
    assert before.items() <= after.items()


def test_a_coordinators_certificate_for_another_service_is_refused(deploy):
    deploy("secret")
    with pytest.raises(ConflictError, match=r"is not for hashmesh\.search, "):
        deploy("secret", "--namespace", "search")


def test_a_name_that_kubernetes_would_refuse_is_named(deploy, tmp_path):
    with pytest.raises(InvalidInputError, match="not 'My Mesh'"):
        deploy("secret", "--release", "My Mesh")
    assert not (tmp_path / "certs").exists()
