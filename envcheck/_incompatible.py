"""The exception that `assert_ok()` raises. It holds a report, so it lies above `_report`, and `_errors` below."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from envcheck._report import Report


class IncompatibleEnvironmentError(RuntimeError):
    """The environment will fail. The text has each cause and its fix; `report` has the same as data."""

    __module__ = "envcheck"

    def __init__(self, report: "Report") -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return f"this environment will fail\n\n{self.report}\nTo run anyway, set ENVCHECK=warn."
