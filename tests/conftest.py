import os
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
# Tests keep their kernels beside the checkout, not in the user's cache.
os.environ.setdefault("GRAMC_CACHE", str(CHECKOUT / ".pytest_cache" / "gramc"))


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout. Tests that ask for it skip without it."""
    folder = CHECKOUT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs ../shared")
    return folder


@pytest.fixture(params=["by default", "without elimination"])
def _with_and_without_elimination(request, monkeypatch):
    """So that tiny models also reach the methods that serve wide ones."""
    if request.param == "without elimination":
        monkeypatch.setattr("gramc.exact.elimination.why_not_cheaper", lambda *_: "it is off")
