"""The error and the warning that any part of envcheck may raise."""


class InputError(ValueError):
    """An argument or a file given to envcheck cannot be used. The message says why."""

    __module__ = "envcheck"


class EnvcheckWarning(UserWarning):
    """Something that `assert_ok()` found or could not do, and that does not stop the program."""

    __module__ = "envcheck"
