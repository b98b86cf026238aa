import pytest

from tests.ingestion.shop import Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)
