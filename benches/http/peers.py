"""A service and clients on loopback. They work on bare sockets, so that the job is what is measured."""

import select
import socket
import threading
import time
from collections import deque
from typing import Self

ANSWER = b'HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\n{"risk":7}'
LENGTH = b"\r\ncontent-length: "


class Peer:
    """One connection, on which each side sends a message only once it has the other's."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connection = connection
        self.received = b""
        self.sent_at = 0.0

    def read(self) -> bytes | None:
        """A message if it is whole now, and no bytes if the connection has ended."""
        part = self.connection.recv(1 << 18)
        self.received += part
        end = self.received.find(b"\r\n\r\n")
        at = self.received.find(LENGTH, 0, end)
        length = int(self.received[at + len(LENGTH) : self.received.find(b"\r", at + 2)]) if at >= 0 else 0
        if part and (end < 0 or len(self.received) < end + 4 + length):
            return None
        message, self.received = self.received, b""
        return message


class Service:
    """Answers each request after a latency. Its figures are complete once it is left."""

    def __init__(self, latency_seconds: float) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.latency_seconds = latency_seconds
        self.requests = self.objects = 0
        # From the first request to the last answer; the sum of the latencies; and the share of a core that it used.
        self.seconds = self.held_seconds = self.load = 0.0
        self.is_left = False
        self.thread = threading.Thread(target=self.serve)

    def __enter__(self) -> Self:
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.is_left = True
        self.thread.join()
        self.listener.close()

    def serve(self) -> None:
        peers: dict[int, Peer] = {}
        waiting: deque[tuple[float, Peer]] = deque()
        first = 0.0
        with select.epoll() as poller:
            poller.register(self.listener, select.EPOLLIN)
            while not self.is_left:
                # The time-out of epoll counts in whole milliseconds, and that of select does not.
                wait = waiting[0][0] + self.latency_seconds - time.perf_counter() if waiting else 0.1
                if wait > 0:
                    select.select([poller], [], [], wait)
                for descriptor, _ in poller.poll(0):
                    if not (peer := peers.get(descriptor)):
                        peer = Peer(self.listener.accept()[0])
                        peers[peer.connection.fileno()] = peer
                        poller.register(peer.connection, select.EPOLLIN)
                    elif request := peer.read():
                        self.requests += 1
                        self.objects += request.count(b"{")
                        waiting.append((time.perf_counter(), peer))
                        first = first or waiting[0][0]
                    elif request is not None:
                        peers.pop(descriptor).connection.close()
                while waiting and (now := time.perf_counter()) >= waiting[0][0] + self.latency_seconds:
                    came, peer = waiting.popleft()
                    peer.connection.sendall(ANSWER)
                    self.held_seconds += now - came
                    self.seconds = now - first
        self.load = time.thread_time() / max(self.seconds, 1e-9)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def post(port: int, body: bytes, clients: int, seconds: float) -> tuple[list[float], float]:
    """Has each client post again as soon as it has its answer. Gives each answer's wait, and the time of all."""
    request = b"POST / HTTP/1.1\r\nhost: localhost%s%d\r\n\r\n%s" % (LENGTH, len(body), body)
    opened = (Peer(socket.create_connection(("127.0.0.1", port))) for _ in range(clients))
    peers = {peer.connection.fileno(): peer for peer in opened}
    waits: list[float] = []
    start = time.perf_counter()

    def send(peer: Peer) -> None:
        peer.sent_at = time.perf_counter()
        peer.connection.sendall(request)

    with select.epoll() as poller:
        for peer in peers.values():
            poller.register(peer.connection, select.EPOLLIN)
            send(peer)
        while peers:
            for descriptor, _ in poller.poll():
                if (answer := peers[descriptor].read()) is None:
                    continue
                if not answer.startswith(b"HTTP/1.1 200"):
                    raise SystemExit(f"error: the source answered {answer!r}")
                waits.append(time.perf_counter() - peers[descriptor].sent_at)
                if time.perf_counter() < start + seconds:
                    send(peers[descriptor])
                else:
                    peers.pop(descriptor).connection.close()
    return waits, time.perf_counter() - start
