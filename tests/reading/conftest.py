from tests.ingestion.conftest import shop  # noqa: F401
