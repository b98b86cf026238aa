import pytest

import streamrec
from tests.browser import browser, page  # noqa: F401
from tests.processes import programs  # noqa: F401
from tests.serving.shop import write_shop


@pytest.fixture(scope="session")
def fitted(tmp_path_factory, client):
    """The folder of a fitted shop that no test changes."""
    config = write_shop(tmp_path_factory.mktemp("shop"))
    streamrec.fit(config, client=client)
    return config.parent


@pytest.fixture
def shop(tmp_path, client):
    """The folder of a fitted shop of the test's own."""
    streamrec.fit(write_shop(tmp_path / "shop"), client=client)
    return tmp_path / "shop"
