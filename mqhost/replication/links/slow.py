"""The `SlowReplica` fault: a transport that holds back a broker's fetches, as a slow network would."""

from collections.abc import Callable
from functools import partial

from mqhost.clock import Timeline, Timer
from mqhost.replication.links.protocol import Channel, LinkTransport


class SlowTransport:
    def __init__(self, transport: LinkTransport, time: Timeline) -> None:
        self.listen = transport.listen  # What this broker sends as a leader is not slowed.
        self._transport = transport
        self._time = time
        self._delay_ms = 0
        self._held: list[tuple[Channel, bytes]] = []
        self._timer: Timer | None = None  # Set while messages are held.

    def set_delay(self, delay_ms: int) -> None:
        """If the delay gets shorter, the messages that are held wait only for the new delay."""
        if self._timer and delay_ms < self._delay_ms:
            self._timer.cancel()
            self._timer = self._time.call_later(delay_ms, self._release)
        self._delay_ms = delay_ms

    def connect(self, address: str) -> Channel:
        return _SlowChannel(self._transport.connect(address), self._send)

    def _send(self, channel: Channel, payload: bytes) -> None:
        if not self._delay_ms and not self._timer:
            return channel.send(payload)
        self._held.append((channel, payload))
        self._timer = self._timer or self._time.call_later(self._delay_ms, self._release)

    def _release(self) -> None:
        held, self._held, self._timer = self._held, [], None
        for channel, payload in held:
            channel.send(payload)


class _SlowChannel:
    def __init__(self, channel: Channel, send: Callable[[Channel, bytes], None]) -> None:
        self.send = partial(send, channel)
        self.open, self.close = channel.open, channel.close
        self.create_memory, self.received_memory = channel.create_memory, channel.received_memory
