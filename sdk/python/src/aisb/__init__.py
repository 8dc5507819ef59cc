"""Sandboxes for a harness, by way of the aisb-runtime binary."""

from ._async import AsyncSandbox, FileTooLargeError, Options, Result
from ._runtime import SandboxError
from ._sync import Sandbox

__all__ = ["AsyncSandbox", "FileTooLargeError", "Options", "Result", "Sandbox", "SandboxError"]
