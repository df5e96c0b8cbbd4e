"""What reading a file has to tell its author."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from mqhost.config.kinds import SortedSettings
from mqhost.errors import ConfigError


@dataclass
class Report:
    """Reading goes on after a problem, so that one refusal can give every cause."""

    notices: list[str] = field(default_factory=list)
    no_effect: list[str] = field(default_factory=list)  # Names of settings and variables, for one notice.
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def collecting(self, where: str = "") -> Iterator[None]:
        """Keep a ConfigError as one of the problems, and go on after the block."""
        try:
            yield
        except ConfigError as error:
            self.problems.append(f"{where}: {error}" if where else str(error))

    def keep(self, settings: SortedSettings, where: str = "") -> dict[str, str]:
        """Note what is not obeyed, and return what is."""
        self.no_effect += settings.no_effect
        self.notices += [where + notice for notice in settings.notices]
        self.problems += [where + problem for problem in settings.problems.values()]
        return settings.obeyed

    def raise_problems(self) -> None:
        ConfigError.raise_all(self.problems)


def listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))
