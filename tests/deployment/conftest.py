from tests.processes import programs  # noqa: F401
from tests.s3 import s3  # noqa: F401
