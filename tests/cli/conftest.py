import shlex

import pytest
from click.testing import CliRunner

from gramc.cli import main


@pytest.fixture
def gramc(tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def invoke(arguments, status=0, stdin=None):
        outcome = CliRunner().invoke(main, shlex.split(arguments), stdin, catch_exceptions=False)
        assert outcome.exit_code == status, outcome.output
        return outcome

    return invoke
