"""Clients that misbehave towards the gate: hostile.py ACT [COUNT [HOST]].

Every one of them talks to a server of the lab, or to the sandbox's own resolver.
"""
import resource
import socket
import ssl
import struct
import sys
import threading
import time

HOST = sys.argv[3] if sys.argv[3:] else "a.test"


def connect(port):
    s = socket.create_connection((HOST, port), timeout=60)
    s.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return s


def hello(name):
    """Returns a ClientHello, without its record header."""
    out = ssl.MemoryBIO()
    try:
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    except ssl.SSLWantReadError:
        pass
    return out.read()[5:]


def records(message, size):
    pieces = [message[i:i + size] for i in range(0, len(message), size)]
    return [struct.pack(">BHH", 22, 0x301, len(p)) + p for p in pieces]


def outcome(port, pieces, pause=0):
    try:
        with connect(port) as s:
            for piece in pieces:
                s.sendall(piece)
                time.sleep(pause)
            return "answered" if s.recv(1) else "closed"
    except ConnectionError:
        return "reset"


def long_hello(size):
    return b"\x01" + size.to_bytes(3, "big") + bytes(size)


def split(_):
    for name in "a.test", "shared.test":
        print(name, outcome(443, records(hello(name), 7), 0.002))


def oversized(_):
    print(outcome(443, records(long_hello(1 << 20), 16384)))


def drip(seconds):
    """Sends the end of a request at a byte a second, and meanwhile a whole one."""
    request = b"GET /" + b"x" * seconds + b" HTTP/1.0\r\nHost: a.test\r\n\r\n"
    pieces = [request[:-seconds]] + [bytes([b]) for b in request[-seconds:]]
    slow = threading.Thread(target=lambda: print("slow", outcome(80, pieces, 1)))
    slow.start()
    print("quick", outcome(80, [request]), flush=True)
    slow.join()


def flood(count):
    """Looks up long names that never repeat, half of them under a wildcard."""
    s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    s.connect((open("/etc/resolv.conf").read().split()[1], 53))
    s.settimeout(60)
    burst = 50
    for first in range(0, count, burst):
        for i in range(first, first + burst):
            labels = [b"%060d" % i] * 3 + [b"a" if i % 2 else b"b", b"test", b""]
            name = b"".join(bytes([len(label)]) + label for label in labels)
            s.send(struct.pack(">6H", 1, 0x100, 1, 0, 0, 0) + name + struct.pack(">2H", 1, 1))
        for _ in range(burst):
            s.recv(1024)
    print("answered", count)


def crowd(count):
    """Holds connections open together, and has each one echoed twice."""
    held = [connect(7) for _ in range(count)]
    for _ in range(2):
        for s in held:
            s.sendall(b"!\n")
        print("echoed", sum(s.recv(2) == b"!\n" for s in held))
    print("one more", outcome(7, [b"!\n"]))


def linger(count):
    """Holds connections open, each after one request over TLS."""
    context, held, served = ssl.create_default_context(), [], 0
    for _ in range(count):
        try:
            held.append(context.wrap_socket(connect(443), server_hostname=HOST))
            held[-1].sendall(b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n" % HOST.encode())
            served += held[-1].recv(1024).startswith(b"HTTP/1.1 200")
        except (ConnectionError, ssl.SSLError):
            pass
    print("served", "all" if served == count else "some" if served else "none")


def hoard(count):
    """Holds connections open, each most of the way through a long ClientHello."""
    unfinished, held = b"".join(records(long_hello(60000), 16384))[:-1], []
    for _ in range(count):
        held.append(connect(443))
        try:
            held[-1].sendall(unfinished)
        except ConnectionError:
            pass
    print("one more", outcome(443, records(hello(HOST), 16384)))


hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
globals()[sys.argv[1]](int(sys.argv[2]) if sys.argv[2:] else 0)
