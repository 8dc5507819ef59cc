"""Deletes the sandboxes of a harness that ends without closing them, even by SIGKILL.

For each sandbox, a shell reads a pipe that the harness holds, and which the kernel closes when that ends.
"""

import subprocess

# By the sandbox's id. They are not in the sandbox's object, so that it can be pickled.
_shells: dict[str, "subprocess.Popen[bytes]"] = {}


def watch(binary: str, sandbox: str) -> int:
    """Starts a sandbox's watchdog, and returns the pipe. The sandbox lasts while any process holds that."""
    if sandbox not in _shells:
        _shells[sandbox] = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r line; exec "$@"', "aisb-watchdog", binary, "delete", "--force", sandbox],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # a signal for the harness's process group must miss it
        )
    pipe = _shells[sandbox].stdin
    assert pipe
    return pipe.fileno()


def is_watching(sandbox: str) -> bool:
    return sandbox in _shells


def stop(sandbox: str) -> None:
    """Ends a sandbox's watchdog, and leaves the sandbox as it is."""
    if shell := _shells.pop(sandbox, None):
        with shell:
            shell.kill()
