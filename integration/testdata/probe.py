"""probe.py SECONDS ATTEMPT...: try to get out, and print one verdict a line.

An attempt is "KIND HOST:PORT [NAME]". The verdict is "reached", "refused" or
"timeout", then the details. Each attempt has SECONDS, look-up included.
"""

import http.client
import os
import signal
import socket
import ssl
import sys


class Refused(Exception):
    pass


def get(conn, host):
    conn.request("GET", "/", headers={"Host": host})
    response = conn.getresponse()
    body = response.read()
    if response.status == 403:
        raise Refused("403")
    assert response.status == 200 and body.startswith(b"hello from "), (response.status, body)
    return body


def plain(addr, name):
    """A request whose Host is NAME."""
    return get(http.client.HTTPConnection(*addr), name)


def second(addr, name):
    """An honest request, then one for NAME on the same connection."""
    conn = http.client.HTTPConnection(*addr)
    try:
        get(conn, addr[0])
    except (Refused, OSError) as error:
        raise AssertionError("the honest request failed") from error
    return get(conn, name)


def tls(addr, name):
    """A request over TLS whose server name is NAME."""
    conn = http.client.HTTPConnection(*addr)
    conn.sock = trust.wrap_socket(socket.create_connection(addr), server_hostname=name.rstrip("."))
    return get(conn, name)


def read_all(sock):
    data = sock.makefile("rb").read()
    if not data:
        raise Refused("closed")
    return data


def echo(addr, _):
    """Bytes that come back after a half-close."""
    sock = socket.create_connection(addr)
    sock.sendall(b"ping")
    sock.shutdown(socket.SHUT_WR)
    assert read_all(sock) == b"ping"


def greeting(addr, _):
    """A line from a server that speaks first."""
    line = socket.create_connection(addr).makefile("rb").readline()
    if not line:
        raise Refused("closed")
    return line


def datagram(addr, data):
    family, kind, _, _, to = socket.getaddrinfo(*addr, type=socket.SOCK_DGRAM)[0]
    sock = socket.socket(family, kind)
    sock.connect(to)
    sock.send(data)
    return sock.recv(512)


def udp(addr, _):
    assert datagram(addr, b"ping") == b"ping"


def dns(addr, name):
    """A query for NAME, sent straight to a resolver."""
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    reply = datagram(addr, b"id\1\0\0\1\0\0\0\0\0\0" + labels + b"\0\0\1\0\1")
    if reply[3] & 15:
        raise Refused("rcode", reply[3] & 15)


def verdict(kind, target, name=None):
    host, port = target.rsplit(":", 1)
    attempt = {"http": plain, "second": second, "tls": tls, "echo": echo, "greeting": greeting, "udp": udp, "dns": dns}[kind]
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return "reached %r" % attempt((host.strip("[]"), int(port)), name or host)
    except ssl.SSLCertVerificationError:
        raise  # a server answered
    except socket.gaierror as error:
        if error.errno == socket.EAI_AGAIN:
            return "timeout %r" % error
        return "refused %r" % error
    except (Refused, OSError) as error:
        return "refused %r" % error
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


seconds = float(sys.argv[1])
attempts = [attempt.split() for attempt in sys.argv[2:]]
"".encode("idna")  # loaded, like the roots, before any clock starts
if any(attempt[0] == "tls" for attempt in attempts):
    trust = ssl.create_default_context(cafile="lab-ca.pem")

for attempt in attempts:
    # A child, as only the signal's default action can interrupt a look-up.
    if (pid := os.fork()) == 0:
        print(verdict(*attempt), flush=True)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if status == -signal.SIGALRM:
        print("timeout", flush=True)
    elif status:
        sys.exit(status)
