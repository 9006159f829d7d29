"""What the chart renders for values that the cluster test does not use."""

import pytest
import yaml

from tests.deploy.live.release import CHART
from tests.deploy.shell import refusal, run

TEMPLATE = ("helm", "template", "mesh", CHART)


def rendered(*options):
    objects = filter(None, yaml.safe_load_all(run(*TEMPLATE, *options)))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def test_values_reach_the_vertices_as_text():
    odd = "x: #y"
    values = ("--set=tls.enabled=false,threads=null,resources.vertex.limits.cpu=3,storage.size=9Gi",)
    spec = rendered(*values, f"--set=image.tag={odd},storage.className={odd}")["StatefulSet", "mesh-vertex"][
        "spec"
    ]
    [container], [claim] = spec["template"]["spec"]["containers"], spec["volumeClaimTemplates"]
    assert (container["image"], container["resources"]["limits"]["cpu"]) == (f"localhost/hashmesh:{odd}", 3)
    assert (claim["spec"]["storageClassName"], claim["spec"]["resources"]["requests"]["storage"]) == (
        odd,
        "9Gi",
    )
    assert "--insecure" in container["args"]
    assert not [argument for argument in container["args"] if argument.startswith(("--tls", "--threads"))]
    assert [volume["name"] for volume in spec["template"]["spec"]["volumes"]] == ["tmp"]


def test_budgets_and_policies_select_their_pods_and_an_empty_list_admits_nobody():
    objects = rendered("--set-json=networkPolicy.clients=[]")
    peers = []
    for kind, name in (("StatefulSet", "mesh-vertex"), ("Deployment", "mesh-coordinator")):
        selector = {"matchLabels": objects[kind, name]["spec"]["template"]["metadata"]["labels"]}
        assert objects["PodDisruptionBudget", name]["spec"] == {"maxUnavailable": 1, "selector": selector}
        assert objects["NetworkPolicy", name]["spec"]["podSelector"] == selector
        peers.append({"podSelector": selector})
    assert objects["NetworkPolicy", "mesh-vertex"]["spec"]["ingress"] == [
        {"ports": [{"port": "grpc"}], "from": peers}
    ]
    assert not objects["NetworkPolicy", "mesh-coordinator"]["spec"]["ingress"]


@pytest.mark.parametrize("value", ["vertices=0", "shape=blob", "verticies=5", "clusterDomain=a b"])
def test_a_bad_value_is_named(value):
    assert value.partition("=")[0] in refusal(*TEMPLATE, f"--set={value}")
