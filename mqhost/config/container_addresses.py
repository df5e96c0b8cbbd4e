"""The addresses of this machine by which its containers reach it.

On Linux a container's traffic arrives at the host's address on a bridge, such as 172.17.0.1 on
`docker0`. Docker Desktop and rootless engines forward to loopback instead, and have no such bridge.
We recognise bridges by the names that the engines give them, because others, such as `br0` or `br-lan`,
usually hold a real network card, and listening there would open the cluster to that network.
"""

import fcntl
import ipaddress
import re
import socket
import struct
import sys
from contextlib import suppress

# Docker's default and its user-defined networks, then Podman, nerdctl, CNI, LXC, LXD and Incus.
_BRIDGE_NAME = re.compile(r"br-[0-9a-f]{12}|(docker|podman|cni-podman|nerdctl|cni|lxcbr|lxdbr|incusbr)\d+")
_SIOCGIFADDR = 0x8915  # See netdevice(7). It fills in a `struct ifreq`, whose IPv4 address is at byte 20.
_IFREQ = struct.Struct("16s4x4s16x")


def addresses_for_containers(advertised_host: str) -> list[str]:
    """Where to listen besides loopback: the advertised address, or for a name, the container bridges."""
    try:
        return [str(ipaddress.ip_address(advertised_host))]
    except ValueError:
        return [] if advertised_host == "localhost" else bridge_addresses()


def bridge_addresses() -> list[str]:
    addresses: list[str] = []
    if sys.platform == "linux":
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            for _, name in socket.if_nameindex():
                if _BRIDGE_NAME.fullmatch(name):
                    with suppress(OSError):  # It has no address, or has just been removed.
                        reply = fcntl.ioctl(probe, _SIOCGIFADDR, _IFREQ.pack(name.encode(), b""))
                        addresses.append(socket.inet_ntoa(_IFREQ.unpack(reply)[1]))
    return addresses
