from tests.fitting.shop import shop  # noqa: F401
