"""What reading a file has to tell its author."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from mqhost.errors import ConfigError


@dataclass
class Report:
    """Reading goes on after a problem, so that one refusal can give every cause."""

    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def collecting(self, where: str = "") -> Iterator[None]:
        """Keep a ConfigError as one of the problems, and go on after the block."""
        try:
            yield
        except ConfigError as error:
            self.problems.append(f"{where}: {error}" if where else str(error))

    def raise_problems(self) -> None:
        problems = list(dict.fromkeys(self.problems))
        if len(problems) == 1:
            raise ConfigError(problems[0])
        if problems:
            numbered = " ".join(f"({number}) {problem}" for number, problem in enumerate(problems, 1))
            raise ConfigError(f"{len(problems)} things are wrong. {numbered}")


def listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))
