#!/usr/bin/env python3
"""scripts/delay_line.py SECONDS NAME NAME: makes two TUN devices, and hands each one's packets to the other after a
delay. It does the job of netem, which some kernels lack. It runs until it is ended, and needs root."""

import collections
import contextlib
import fcntl
import os
import select
import struct
import sys
import time

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000


def open_tun(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TUN | IFF_NO_PI))
    return device


def relay(delay: float, one: int, other: int) -> None:
    in_flight: collections.deque[tuple[float, int, bytes]] = collections.deque()
    while True:
        timeout = max(0.0, in_flight[0][0] - time.monotonic()) if in_flight else None
        for source in select.select([one, other], [], [], timeout)[0]:
            in_flight.append((time.monotonic() + delay, other if source == one else one, os.read(source, 65536)))
        while in_flight and in_flight[0][0] <= time.monotonic():
            _, target, packet = in_flight.popleft()
            with contextlib.suppress(OSError):  # A device that is down loses its packets.
                os.write(target, packet)


if __name__ == "__main__":
    relay(float(sys.argv[1]), open_tun(sys.argv[2]), open_tun(sys.argv[3]))
