"""Events for refusals, without the repeats."""

from collections.abc import Callable
from dataclasses import replace

from mqhost.metadata.image import MetadataImage
from mqhost.observe.events import Event

MAX_REMEMBERED = 1000  # When it is reached, all are forgotten.
MAX_TEXT_LENGTH = 700  # Clients choose the names that an event quotes.


class Refusals:
    """Clients retry at once and for ever, which would push all else out of the history.

    So a refusal is reported once, and again only when the metadata has changed.
    """

    def __init__(self, image: MetadataImage, emit: Callable[[Event], None]) -> None:
        self._image = image
        self._emit = emit
        self._version = image.version
        self._reported: set[tuple[str, str]] = set()

    def report(self, event: Event) -> None:
        if self._version != self._image.version or len(self._reported) >= MAX_REMEMBERED:
            self._version = self._image.version
            self._reported.clear()
        text, cause = event.text[:MAX_TEXT_LENGTH], event.cause[:MAX_TEXT_LENGTH]
        if (text, cause) not in self._reported:
            self._reported.add((text, cause))
            self._emit(replace(event, text=text, cause=cause))
