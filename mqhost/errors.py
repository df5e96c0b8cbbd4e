"""The errors that people see. Each message names the cause and the next step."""


class MqhostError(Exception):
    """The base of every error that mqhost raises. Its message is one line."""

    def __str__(self) -> str:
        from mqhost.text import safe_text  # Here, as every pytest run on the machine imports this module.

        # Messages quote names that clients chose, which may hold a newline or a terminal's escape sequence.
        return safe_text(super().__str__())


class ConfigError(MqhostError):
    """A setting, option or file is wrong. Nothing was started or changed."""

    @classmethod
    def raise_all(cls, problems: list[str]) -> None:
        """Raise one error that gives every cause, if there is any."""
        causes = list(dict.fromkeys(problems))
        if len(causes) == 1:
            raise cls(causes[0])
        if causes:
            numbered = " ".join(f"({number}) {cause}" for number, cause in enumerate(causes, 1))
            raise cls(f"{len(causes)} things are wrong. {numbered}")


class NotRunningError(MqhostError):
    """There is no running cluster to talk to."""


class WaitTimeoutError(MqhostError, TimeoutError):
    """A wait ran out of time. The message says what it wanted and what it last saw."""
