"""Pictures of results, and the HTML report."""

from fsql.report.page import write_report
from fsql.report.results import plot

__all__ = ["plot", "write_report"]
