"""The client for code that does not await. Each method is AsyncSandbox's."""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from ._async import FILE_LIMIT, OUTPUT_LIMIT, AsyncSandbox, Options, Path, Result

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

T = TypeVar("T")


def _run(call: Coroutine[Any, Any, T]) -> T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # As in a notebook. A thread can run only one loop.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, call).result()
    return asyncio.run(call)


class Sandbox:
    """A throwaway sandbox that waits for commands. `with` starts and deletes it."""

    def __init__(self, *, binary: str = "aisb-runtime", **options: "Unpack[Options]") -> None:
        self._box = AsyncSandbox(binary=binary, **options)
        self.id = self._box.id

    def __enter__(self) -> "Self":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        _run(self._box.start())

    def close(self) -> None:
        _run(self._box.close())

    def exec(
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
        return _run(self._box.exec(command, input=input, cwd=cwd, env=env, user=user, timeout=timeout, limit=limit))

    def read_file(self, path: Path, *, user: str | None = None, limit: int = FILE_LIMIT) -> bytes:
        return _run(self._box.read_file(path, user=user, limit=limit))

    def write_file(self, path: Path, content: str | bytes, *, user: str | None = None) -> None:
        _run(self._box.write_file(path, content, user=user))

    def copy_in(self, source: Path, destination: str, *, user: str | None = None) -> None:
        _run(self._box.copy_in(source, destination, user=user))

    def copy_out(self, source: str, destination: Path, *, user: str | None = None) -> None:
        _run(self._box.copy_out(source, destination, user=user))

    def snapshot(self, name: str) -> str:
        return _run(self._box.snapshot(name))

    def allow(self, rule: str) -> None:
        _run(self._box.allow(rule))

    def revoke(self, rule: str) -> None:
        _run(self._box.revoke(rule))
