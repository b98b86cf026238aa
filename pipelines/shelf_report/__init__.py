"""`report`: how many lists and items each shelf showed each day, and what users then clicked and bought."""

from streamrec.pipelines.shelf_report.result import ShelfReport
from streamrec.pipelines.shelf_report.run import report

__all__ = ["ShelfReport", "report"]
