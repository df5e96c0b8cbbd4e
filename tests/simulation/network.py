"""The bus and the replication links of one run of a cluster.

As with the real sockets, messages between two processes keep their order. A bus message can be
lost, and a link can break.
"""

import errno
import os
from functools import partial

from mqhost.bus.bus import CONTROLLER

_DELAYS_MS = (0, 0, 0, 1, 1, 1, 1, 2, 3, 8)


class Network:
    def __init__(self, world, ring_bytes):
        self.world = world
        self.ring_bytes = ring_bytes
        self.loss_chance = 0
        self.is_shared_memory_full = False
        self.endpoints = {}
        self.listeners = {}
        self.channels = {}
        self._stalled_until_ms = {}

    def stall(self, sender, receiver, duration_ms):
        """Hold up what one sends to the other. Each is a broker's id, or CONTROLLER."""
        self._stalled_until_ms[sender, receiver] = self.world.now_ms + duration_ms

    def mend(self):
        self.loss_chance = 0
        self.is_shared_memory_full = False
        self._stalled_until_ms.clear()

    def delay_ms(self):
        return _DELAYS_MS[int(self.world.random.random() * len(_DELAYS_MS))]

    def departure_ms(self, sender, receiver):
        return max(self.world.now_ms, self._stalled_until_ms.get((sender, receiver), 0))


class Wire:
    """One direction between two processes."""

    def __init__(self, network, sender, receiver):
        self._network = network
        self._sender = sender
        self._receiver = receiver
        self._last_arrival_ms = 0

    def carry(self, deliver, *arguments):
        network = self._network
        arrival_ms = network.departure_ms(self._sender.name, self._receiver.name) + network.delay_ms()
        self._last_arrival_ms = max(self._last_arrival_ms, arrival_ms)
        network.world.schedule(self._last_arrival_ms, self._receiver, deliver, *arguments)


class BusTransport:
    def __init__(self, network, process, address=CONTROLLER):
        self.process = process
        self._network = network
        self._wires = {}
        network.endpoints[address] = self

    def open(self, on_call, on_reply):
        self._on_call = on_call
        self._on_reply = on_reply

    def send(self, address, payload):
        if callee := self._network.endpoints.get(address):
            self._carry(callee, True, payload, partial(callee._carry, self, False))

    def disconnect(self, address):
        pass

    def _carry(self, receiver, is_call, payload, *respond):
        network = self._network
        # Isolation is itself a simulated fault, and the order that ends it is never repeated.
        can_be_lost = network.loss_chance and not payload.startswith(b'["SetIsolated"')
        if self.process.is_dead or (can_be_lost and network.world.random.random() < network.loss_chance):
            return
        if (receiver, is_call) not in self._wires:
            self._wires[receiver, is_call] = Wire(network, self.process, receiver.process)
        deliver = receiver._on_call if is_call else receiver._on_reply
        self._wires[receiver, is_call].carry(deliver, payload, *respond)


class Channel:
    def __init__(self, network, process, peer_process):
        self._on_message = lambda payload: None
        self._on_close = lambda: None
        self.process = process
        self.peer = self._memory = None
        self._network = network
        self._wire = Wire(network, process, peer_process)
        self._is_closed = False
        network.channels[self] = None
        process.on_death.append(self._hang_up)

    def open(self, on_message, on_close):
        self._on_message, self._on_close = on_message, on_close

    def send(self, payload):
        if not self._is_closed and not self.process.is_dead:
            self._wire.carry(self.peer._receive, payload)

    def close(self):
        if not self._is_closed:
            self._hang_up()
            self._on_close()

    def create_memory(self, size_bytes):
        """Far smaller than asked, so that rings wrap, fill up and carry batches in pieces."""
        if self._network.is_shared_memory_full:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._memory = memoryview(bytearray(min(size_bytes, self._network.ring_bytes)))
        return self._memory

    def received_memory(self):
        return self.peer._memory

    def _hang_up(self):
        if not self._is_closed:
            self._is_closed = True
            del self._network.channels[self]
            self._wire.carry(self.peer.close)

    def _receive(self, payload):
        if not self._is_closed:
            self._on_message(payload)


class LinkTransport:
    def __init__(self, network, process):
        self._network = network
        self._process = process

    def listen(self, address, accept):
        self._network.listeners[address] = self._process, accept

    def connect(self, address):
        listener, accept = self._network.listeners.get(address, (None, None))
        if listener is None or listener.is_dead:
            raise ConnectionRefusedError
        ours = Channel(self._network, self._process, listener)
        theirs = Channel(self._network, listener, self._process)
        ours.peer, theirs.peer = theirs, ours
        listener.call_soon(accept, theirs)
        return ours
