"""Reports refused logins, requests and connections as events, leaving out the repeats."""

from collections.abc import Callable
from dataclasses import replace

from mqhost.metadata.image import MetadataImage
from mqhost.observe.events import Event
from mqhost.observe.repeats import Repeats

MAX_TEXT_LENGTH = 700  # Clients choose the names that an event quotes.


class Refusals:
    """Clients retry at once and for ever, which would push every other event out of the history.

    So a refusal is reported once, and again only when the metadata has changed.
    """

    def __init__(self, image: MetadataImage, emit: Callable[[Event], None]) -> None:
        self._image = image
        self._emit = emit
        self._repeats = Repeats(quiet_for=1)  # Counted in metadata versions.

    def report(self, event: Event) -> None:
        text, cause = event.text[:MAX_TEXT_LENGTH], event.cause[:MAX_TEXT_LENGTH]
        if self._repeats.is_news((text, cause), self._image.version):
            self._emit(replace(event, text=text, cause=cause))
