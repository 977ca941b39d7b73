"""A TCP relay on loopback that behaves like a slow or faulty link."""

import queue
import socket
import threading
import time
from contextlib import suppress


def _spawn(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


class ShapedLink:
    """Each direction of each connection has `rate` bits a second, `delay` seconds and an endless
    queue, as behind a proxy. A connection is cut once it has carried `cut_after` bytes."""

    def __init__(self, port, rate=float("inf"), delay=0.0, cut_after=float("inf")):
        self.rate, self.delay, self.cut_after = rate, delay, cut_after
        self.carried, self.connections = {"up": 0, "down": 0}, 0
        self._target, self._sockets, self._era, self._dark = port, [], 0, False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        _spawn(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._close(self._listener, *self._sockets)

    def black_out(self, seconds):
        """Nothing gets through meanwhile, and no connection of that time ever works again."""
        self._dark, self._era = True, self._era + 1
        time.sleep(seconds)
        self._dark, self._era = False, self._era + 1

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far, left = socket.create_connection(("127.0.0.1", self._target)), [self.cut_after]
                self._sockets += [near, far]
                self.connections += 1
                era = None if self._dark else self._era
                for way, source, sink in (("up", near, far), ("down", far, near)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    waiting = queue.SimpleQueue()
                    _spawn(self._read, source, waiting)
                    _spawn(self._write, way, waiting, (sink, source), left, era)

    def _read(self, source, waiting):
        free = 0.0
        with suppress(OSError):
            while data := source.recv(int(min(2**16, self.rate / 80))):
                free = max(free, time.monotonic()) + 8 * len(data) / self.rate
                waiting.put((free + self.delay, data))
        waiting.put(None)

    def _write(self, way, waiting, ends, left, era):
        with suppress(OSError):
            while left[0] > 0 and (item := waiting.get()):
                time.sleep(max(item[0] - time.monotonic(), 0))
                if era == self._era:
                    left[0] -= len(item[1])
                    self.carried[way] += len(item[1])
                    ends[0].sendall(item[1])
        if era == self._era:
            self._close(*ends)

    @staticmethod
    def _close(*sockets):
        for end in sockets:
            with suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)
