"""Calls the binary, and tells its own messages from a command's output."""

import asyncio
import contextlib
import errno
import json
import logging
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

# How long a cancelled call has to pass SIGTERM on to its command.
GRACE_SECONDS = 2


class SandboxError(Exception):
    """The runtime refused or failed. The message has its cause and its hint."""


@dataclass
class Output:
    """The end of one stream."""

    data: bytearray = field(default_factory=bytearray)
    truncated: bool = False

    async def read(self, stream: asyncio.StreamReader, limit: int | None) -> None:
        while chunk := await stream.read(1 << 18):
            self.data += chunk
            if limit is not None and len(self.data) > limit:
                del self.data[: len(self.data) - limit]
                self.truncated = True


@dataclass
class Reply:
    status: int
    stdout: Output
    stderr: Output
    # What the runtime said itself, which a command cannot forge.
    messages: list[str]


async def call(
    binary: str, args: Sequence[str], stdin: bytes = b"", limit: int | None = None, fds: Sequence[int] = ()
) -> Reply:
    """Runs one verb. Raises SandboxError if the runtime reports an error."""
    with tempfile.NamedTemporaryFile("rb", prefix="aisb-log-") as log:
        process = await _spawn(binary, ["--log", log.name, "--log-format", "json", *args], fds, bool(stdin))
        assert process.stdout and process.stderr
        stdout, stderr = Output(), Output()
        work = asyncio.gather(
            _feed(process.stdin, stdin), stdout.read(process.stdout, limit), stderr.read(process.stderr, limit)
        )
        try:
            await asyncio.shield(work)
            status = await process.wait()
        except asyncio.CancelledError:
            await _stop(process)
            work.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await work
            raise
        entries = [json.loads(line) for line in log]
    for entry in entries:
        if entry["level"] == "warning":
            logging.getLogger("aisb").warning("%s", entry["msg"])
    if errors := [entry["msg"] for entry in entries if entry["level"] == "error"]:
        raise SandboxError("\n".join(errors))
    if status < 0:
        raise SandboxError(f"signal {-status} ended {binary}")
    return Reply(status, stdout, stderr, [entry["msg"] for entry in entries])


async def check(binary: str, *args: str, fds: Sequence[int] = ()) -> str:
    """Runs a verb that has no command, and returns what it printed."""
    reply = await call(binary, args, fds=fds)
    if reply.status != 0:
        raise SandboxError(os.fsdecode(bytes(reply.stderr.data)).strip())
    return os.fsdecode(bytes(reply.stdout.data))


@contextlib.contextmanager
def environ_file(env: Mapping[str, str]) -> Iterator[int]:
    """Yields a descriptor for --environ. Arguments would show the values to every user of the host."""
    for name, value in env.items():
        if not name or "=" in name or "\0" in f"{name}{value}":
            raise ValueError(f"the variable {name!r} needs a name without '=', and can hold no zero byte")
    with tempfile.TemporaryFile() as file:  # conda's Python has no os.memfd_create
        file.writelines(os.fsencode(f"{name}={value}\0") for name, value in env.items())
        file.flush()
        yield file.fileno()


async def _spawn(binary: str, args: Sequence[str], fds: Sequence[int], has_input: bool) -> asyncio.subprocess.Process:
    pipe = asyncio.subprocess.PIPE
    stdin = pipe if has_input else asyncio.subprocess.DEVNULL  # rg, for one, would search an empty pipe
    try:
        return await asyncio.create_subprocess_exec(binary, *args, stdin=stdin, stdout=pipe, stderr=pipe, pass_fds=fds)
    except FileNotFoundError as error:
        raise SandboxError(f"{binary} was not found\nhint: install it, or give its path as binary=") from error
    except OSError as error:
        if error.errno != errno.E2BIG:
            raise
        raise SandboxError('the command is too long\nhint: pass it as input, as in exec("sh", input=...)') from error


async def _feed(stdin: asyncio.StreamWriter | None, data: bytes) -> None:
    if stdin is None:
        return
    with contextlib.suppress(ConnectionError):  # a command need not read its input
        stdin.write(data)
        stdin.close()
        await stdin.wait_closed()


async def _stop(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.terminate()
        try:
            await asyncio.wait_for(process.wait(), GRACE_SECONDS)
        except asyncio.TimeoutError:
            process.kill()
            await process.wait()
