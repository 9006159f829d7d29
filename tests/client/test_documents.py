"""The examples in the README and the docs, run as they stand."""

import json
import re
import shlex
import signal
import subprocess
import sys

import pytest

from tests.support.documents import ROOT, blocks, run_shell, shell_blocks
from tests.support.processes import HASHMESH, is_running

_, UP, LOAD_AND_SEARCH, WITH_GRPCURL = shell_blocks("README.md")[:4]


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs commands beside the README's mesh, once that has its data and model."""
    folder = tmp_path_factory.mktemp("readme")
    command = [*HASHMESH, *shlex.split(UP)[1:], "--listen", "127.0.0.1:0", "--json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as up:
        try:
            started = json.loads(up.stdout.readline())
            assert "in mode semantic" in run_shell(LOAD_AND_SEARCH, folder, started["address"])
            yield lambda script: run_shell(script, folder, started["address"])
        finally:
            up.send_signal(signal.SIGTERM)
    assert not any(map(is_running, started["pids"].values()))


def json_values(text):
    while (text := text.lstrip()).startswith("{"):
        value, end = json.JSONDecoder().raw_decode(text)
        text = text[end:]
        yield value


def test_grpcurl_prints_what_the_command_does_and_can_watch_a_job(shell, grpcurl):
    by_command = json.loads(shell("hashmesh search --id 7 -k 5 --json"))
    found, *progress, result = json_values(shell(WITH_GRPCURL))
    assert found["results"] == by_command["results"]
    assert found["results"][0]["hits"][0].items() >= {"id": "7", "score": 0, "labels": ["7"]}.items()
    assert {event["progress"]["vertex"] for event in progress} == {"v0", "v1", "v2", "v3"}
    assert result["result"]["model"]["method"] == "itq"


def test_the_grpc_page(shell, grpcurl):
    basics, more = shell_blocks("docs/grpc.md")
    printed = shell(basics)
    _, _, got, *_, found, counted, deleted, _ = json_values(printed)
    assert (
        got["items"][0].items() >= {"vector": [1, 0], "labels": ["dog"], "metadata": {"year": 2019}}.items()
    )
    assert [[hit["metadata"] for hit in result["hits"]] for result in found["results"]] == [
        [{"year": 2021}]
    ] * 2
    assert counted == deleted == {"count": "1"}
    assert "SERVING" in printed
    _, previews, refined, progress, imported = json_values(shell(basics.splitlines()[0] + "\n" + more))
    assert previews == {"previews": {"a": "QQ=="}}
    assert [(hit["id"], hit["score"]) for hit in refined["results"][0]["hits"]][2] == ("b", 1)
    assert progress["events"]
    assert (imported["id"][:2], imported["method"]) == ("2-", "lsh")


def test_the_command_line_page(shell):
    printed = shell(*shell_blocks("docs/cli.md"))
    assert all(
        text in printed
        for text in ("(supdish, 32 bits)", "serving model 1-", "deleted 2 of 2", "dropped angles")
    )


@pytest.mark.parametrize("document", ["README.md", "docs/python.md"])
def test_python_examples(document, tmp_path):
    examples = blocks(document, "python")
    assert examples
    assert subprocess.run([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path).returncode == 0


def test_no_table_lacks_its_rows():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    assert [page.name for page in pages if re.search(r"---\|\n(?!\|)", page.read_text("utf-8"))] == []
