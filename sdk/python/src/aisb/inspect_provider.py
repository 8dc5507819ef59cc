"""The sandbox type "aisb" for Inspect, which finds this module by its entry point."""

import errno
import os
from typing import Any, ClassVar

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    sandboxenv,
)
from pydantic import BaseModel

from . import AsyncSandbox, FileTooLargeError, Options, SandboxError, _watchdog

NOT_EXECUTABLE, RUNTIME_FAILED = 126, 255


class Config(BaseModel, frozen=True, extra="forbid"):  # type: ignore[call-arg, unused-ignore]
    """A task's sandbox. In its place, a string names a policy file."""

    image: str | None = None
    flags: tuple[str, ...] = ()
    # A directory that gets a record for each sample, each under a random name.
    records: str | None = None


def _sandbox(config: Config | str | None) -> AsyncSandbox:
    if isinstance(config, str):
        return AsyncSandbox(policy=config)
    config = config or Config()
    options = Options(flags=config.flags)
    if config.image:
        options["image"] = config.image
    if config.records:
        options["record"] = os.path.join(config.records, os.urandom(8).hex())
    return AsyncSandbox(**options)


@sandboxenv(name="aisb")
class AisbEnvironment(SandboxEnvironment):
    # Those not yet deleted. Inspect may leave an interrupted sample's to the end.
    _open: ClassVar[set[AsyncSandbox]] = set()

    def __init__(self, box: AsyncSandbox) -> None:
        super().__init__()
        self.box = box

    @classmethod
    def config_files(cls) -> list[str]:
        return ["aisb.toml"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> Config:
        return Config(**config)

    @classmethod
    def default_concurrency(cls) -> int:
        return 2 * (os.cpu_count() or 1)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: Config | str | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        box = _sandbox(config)
        await box.start()
        cls._open.add(box)
        return {"default": cls(box)}

    @classmethod
    async def sample_cleanup(
        cls, task_name: str, config: Config | str | None, environments: dict[str, SandboxEnvironment], interrupted: bool
    ) -> None:
        for environment in environments.values():
            box = environment.as_type(cls).box
            await box.close()
            cls._open.discard(box)

    @classmethod
    async def task_cleanup(cls, task_name: str, config: Config | str | None, cleanup: bool) -> None:
        # Inspect calls this once all tasks have ended.
        while cls._open:
            box = cls._open.pop()
            if cleanup:
                await box.close()
            else:
                _watchdog.stop(box.id)
                print(f"A sandbox was kept. To delete it: aisb-runtime delete --force {box.id}")

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        """A command that times out is not run again: the runtime does not lose commands, so it was slow."""
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        try:
            r = await self.box.exec(cmd, input=input or b"", cwd=cwd, env=env, user=user, timeout=timeout, limit=limit)
        except SandboxError as error:
            # Inspect wants a bad user or directory as a result. Anything else is not the command's doing.
            if (user or cwd) and await self._is_usable():
                return ExecResult(success=False, returncode=RUNTIME_FAILED, stdout="", stderr=str(error))
            raise
        stderr = r.stderr.decode(errors="replace")
        if r.timed_out:
            raise TimeoutError(f"the command did not end within {timeout} seconds")
        if r.status == NOT_EXECUTABLE and stderr.startswith(f"aisb-runtime: {cmd[0]}: not executable"):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        return ExecResult(success=r.ok, returncode=r.status, stdout=r.text, stderr=stderr)

    async def _is_usable(self) -> bool:
        try:
            await self.box.exec(["true"])
        except SandboxError:
            return False
        return True

    async def write_file(self, file: str, contents: str | bytes) -> None:
        await self.box.write_file(file, contents)

    async def read_file(self, file: str, text: bool = True) -> Any:
        try:
            content = await self.box.read_file(file, limit=SandboxEnvironmentLimits.MAX_READ_FILE_SIZE)
        except FileTooLargeError:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None) from None
        return content.decode() if text else content
