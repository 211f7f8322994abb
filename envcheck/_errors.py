"""The error and the warning that any part of envcheck may raise."""


class InputError(ValueError):
    """An argument or a file given to envcheck cannot be used. The message says why."""

    __module__ = "envcheck"

    def __init__(self, *args: object) -> None:
        from envcheck._secrets import without_secrets

        super().__init__(*without_secrets(args))


class EnvcheckWarning(UserWarning):
    """Something that `assert_ok()` found or could not do, and that does not stop the program."""

    __module__ = "envcheck"
