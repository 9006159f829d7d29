import pytest

from hashmesh.cli.main import app

# These need Docker and Kubernetes. `make test-deploy` names the folder, which overrides this.
collect_ignore = ["live"]


@pytest.fixture
def deploy(tmp_path, monkeypatch, capsys):
    """Runs `hashmesh deploy` in this process, in `tmp_path`, and returns what it prints."""
    monkeypatch.chdir(tmp_path)

    def deploy(*arguments):
        app(["deploy", *map(str, arguments)], standalone_mode=False)
        return capsys.readouterr().out

    return deploy
