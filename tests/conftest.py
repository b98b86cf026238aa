import pytest
from distributed import Client
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def client():
    """A real cluster of two workers in this process. It is not the default client: pass it."""
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "protocol": "tcp"}
    with Client(processes=False, dashboard_address="127.0.0.1:0", set_as_default=False, **options) as client:
        yield client
