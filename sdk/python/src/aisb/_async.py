"""The client itself. The synchronous one wraps it."""

import errno
import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

from . import _runtime, _watchdog
from ._runtime import SandboxError

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Path = str | os.PathLike[str]

OUTPUT_LIMIT = 10 << 20
FILE_LIMIT = 100 << 20


class Options(TypedDict, total=False):
    """The flags of `aisb-runtime sandbox --temp`, by name."""

    image: Path
    from_dir: Path
    user: str
    fakeroot: bool
    allow: Sequence[str]
    memory: str
    cpus: float
    pids: int
    disk: str
    timeout: float
    record: Path
    policy: Path
    flags: Sequence[str]
    """Any others, as on the command line."""


@dataclass(frozen=True)
class Result:
    """How a command ended."""

    status: int
    stdout: bytes
    stderr: bytes
    timed_out: bool
    out_of_memory: bool
    truncated: bool
    """A stream passed the limit, and only its end is here."""

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def text(self) -> str:
        """Standard output, with what is not UTF-8 replaced."""
        return self.stdout.decode(errors="replace")


class FileTooLargeError(SandboxError):
    """A file is longer than the limit for reading it."""


def _flags(options: Options) -> list[str]:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unknown options: {', '.join(sorted(unknown))}; pass other flags in flags=[...]")
    flags = []
    for key, value in options.items():
        if value is None:  # as a harness passes on an option that it was not given
            continue
        for item in value if isinstance(value, list | tuple) else [value]:
            text = os.fspath(item) if isinstance(item, os.PathLike) else str(item)
            flags.append(text if key == "flags" else f"--{key.removesuffix('_dir')}={text}")
    return flags


def _file_error(result: Result, path: Path) -> Exception:
    complaint = result.stderr.decode(errors="replace").strip()
    for code in errno.errorcode:
        if complaint.endswith(": " + os.strerror(code)):
            return OSError(code, os.strerror(code), os.fspath(path))
    return SandboxError(f"{os.fspath(path)}: {complaint or f'status {result.status}'}")


class AsyncSandbox:
    """A throwaway sandbox that waits for commands. `async with` starts and deletes it."""

    def __init__(self, *, binary: str = "aisb-runtime", **options: "Unpack[Options]") -> None:
        # Chosen here, so that a start that is cancelled can still be undone.
        self.id = secrets.token_hex(8)
        self._binary = binary
        self._flags = _flags(options)

    async def __aenter__(self) -> "Self":
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _verb(self, *args: str) -> str:
        return await _runtime.check(self._binary, *args)

    async def start(self) -> None:
        args = ["sandbox", "--detach", "--temp", "--name", self.id, *self._flags]
        is_first = not _watchdog.is_watching(self.id)
        # The start holds the pipe too, or the watchdog could delete the sandbox before it exists.
        pipe = _watchdog.watch(self._binary, self.id)
        try:
            await _runtime.check(self._binary, *args, fds=[pipe])
        except SandboxError:
            if is_first:  # the runtime has cleaned up; a second start leaves the sandbox running
                _watchdog.stop(self.id)
            raise
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Ends the sandbox, and publishes its record if it has one. It can be repeated."""
        await self._verb("delete", "--force", self.id)
        _watchdog.stop(self.id)

    async def exec(
        self,
        command: str | Sequence[str],
        *,
        input: str | bytes = b"",
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: float | None = None,
        limit: int = OUTPUT_LIMIT,
    ) -> Result:
        """Runs a command; a string goes to sh. A command that fails is a Result, not an error."""
        named = {"cwd": cwd, "user": user, "timeout": timeout}
        flags = [f"--{name}={value}" for name, value in named.items() if value is not None]
        words = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        data = input.encode() if isinstance(input, str) else input
        with _runtime.environ_file(env or {}) as environ:
            args = ["exec", *flags, f"--environ=/dev/fd/{environ}", self.id, "--", *words]
            reply = await _runtime.call(self._binary, args, data, limit, [environ])
        return Result(
            status=reply.status,
            stdout=bytes(reply.stdout.data),
            stderr=bytes(reply.stderr.data),
            timed_out=any(message.startswith("the timeout") for message in reply.messages),
            out_of_memory=any(message.startswith("the memory limit") for message in reply.messages),
            truncated=reply.stdout.truncated or reply.stderr.truncated,
        )

    async def read_file(self, path: Path, *, user: str | None = None, limit: int = FILE_LIMIT) -> bytes:
        """Reads a file with the user's rights. It fails with the OSError that open would raise."""
        # The status of cat comes by its complaint, since sh has no pipefail.
        script = 'cat -- "$1" | head -c "$2"'
        words = ["/bin/sh", "-c", script, "sh", _operand(path), str(limit + 1)]
        result = await self.exec(words, user=user, env={"LC_ALL": "C"}, limit=limit + 4096)
        if len(result.stdout) > limit:
            raise FileTooLargeError(f"{os.fspath(path)} has more than {limit} bytes")
        if result.stderr or not result.ok:
            raise _file_error(result, path)
        return result.stdout

    async def write_file(self, path: Path, content: str | bytes, *, user: str | None = None) -> None:
        """Writes a file with the user's rights, and makes its directory."""
        script = 'dir=$(dirname "$1"); { [ -e "$dir" ] || mkdir -p "$dir"; } && exec dd bs=65536 of="$1" status=none'
        words = ["/bin/sh", "-c", script, "sh", _operand(path)]
        result = await self.exec(words, input=content, user=user, env={"LC_ALL": "C"})
        if not result.ok:
            raise _file_error(result, path)

    async def copy_in(self, source: Path, destination: str, *, user: str | None = None) -> None:
        """Copies a file or a directory from the host, as cp -r does."""
        await self._copy(_operand(source), f"{self.id}:{destination}", user)

    async def copy_out(self, source: str, destination: Path, *, user: str | None = None) -> None:
        """Copies a file or a directory to the host, as cp -r does."""
        await self._copy(f"{self.id}:{source}", _operand(destination), user)

    async def _copy(self, source: str, destination: str, user: str | None) -> None:
        await self._verb("cp", "--any-path", f"--user={user or ''}", source, destination)

    async def snapshot(self, name: str) -> str:
        """Keeps the sandbox's files, and returns the image to start others from."""
        return (await self._verb("snapshot", "--", self.id, name)).strip()

    async def allow(self, rule: str) -> None:
        await self._verb("gate", "allow", "--", self.id, rule)

    async def revoke(self, rule: str) -> None:
        """Takes an allow rule away, and cuts the connections that needed it."""
        await self._verb("gate", "revoke", "--", self.id, rule)


def _operand(path: Path) -> str:
    """Keeps a colon or a dash from meaning anything, and a final "/." as it is."""
    return os.path.join(".", path)
