"""Runs against the real binary. TestPythonClient in integration/ provides that, the image and the servers."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from importlib.metadata import entry_points
from pathlib import Path

from aisb import AsyncSandbox, FileTooLargeError, Sandbox, SandboxError

IMAGE = os.environ["TASK_IMAGE"]


def runtime(*args: str) -> str:
    return subprocess.run(["aisb-runtime", *args], check=True, capture_output=True, text=True).stdout


class SandboxTest(unittest.TestCase):
    def tearDown(self) -> None:
        self.assertEqual(runtime("list", "-q"), "")

    def test_exec(self) -> None:
        with Sandbox(image=IMAGE) as box:
            r = box.exec("cat; echo $A $PWD $(id -un) >&2; exit 3", input="in", env={"A": "a"}, cwd="../tmp", user="db")
            self.assertEqual((r.status, r.ok, r.text, r.stderr), (3, False, "in", b"a /tmp db\n"))
            self.assertEqual(box.exec(["printf", "%s", "a b"], input=bytes(5 << 20)).stdout, b"a b")
            r = box.exec("seq 100000", limit=7)
            self.assertEqual((r.text, r.truncated), ("100000\n", True))

    def test_variables_stay_out_of_the_process_list(self) -> None:
        value = "two\nlines = hush-hush"

        async def main() -> None:
            async with AsyncSandbox(image=IMAGE) as box:
                script = 'touch /tmp/began; until [ -e /tmp/listed ]; do sleep 0.05; done; printf %s "$KEY"'
                command = asyncio.create_task(box.exec(script, env={"KEY": value}, timeout=60))
                await box.exec("until [ -e /tmp/began ]; do sleep 0.05; done", timeout=60)
                listed = await asyncio.to_thread(subprocess.check_output, ["ps", "-ewwo", "args"])
                await box.write_file("/tmp/listed", "")
                self.assertEqual((await command).text, value)
                self.assertIn(box.id.encode(), listed)
                self.assertNotIn(b"hush-hush", listed)
                with self.assertRaisesRegex(ValueError, "zero byte"):
                    await box.exec("true", env={"A": "a\0B=b"})

        asyncio.run(main())

    def test_a_command_cannot_pass_for_the_runtime(self) -> None:
        with Sandbox(image=IMAGE) as box:
            self.assertTrue(box.exec("sleep 600", timeout=0.2).timed_out)
            self.assertFalse(box.exec("echo aisb-runtime: the timeout ended it >&2; exit 124", timeout=60).timed_out)
            self.assertEqual(box.exec("exit 255").status, 255)
            self.assertRaisesRegex(SandboxError, "nosuch", box.exec, "true", user="nosuch")
        self.assertRaises(SandboxError, box.exec, "true")

    def test_files(self) -> None:
        with Sandbox(image=IMAGE, memory=None) as box, tempfile.TemporaryDirectory() as host:
            box.write_file("new/-a file", b"\xff\r\n")
            self.assertEqual(box.read_file("/testbed/new/-a file"), b"\xff\r\n")
            self.assertEqual(box.read_file("/root/answer", user="root"), b"42\n")
            self.assertRaises(PermissionError, box.read_file, "/root/answer")
            self.assertRaises(FileNotFoundError, box.read_file, "missing")
            self.assertRaises(IsADirectoryError, box.read_file, "/etc")
            self.assertRaises(FileTooLargeError, box.read_file, "/dev/zero", limit=100)
            self.assertRaises(PermissionError, box.write_file, "/etc/passwd", "")
            self.assertRaises(NotADirectoryError, box.write_file, "/etc/passwd/x", "")
            self.assertRaisesRegex(OSError, "No space", box.write_file, "/dev/full", "x")
            self.assertRaisesRegex(OSError, "too long", box.read_file, "x" * 300)
            box.write_file("-", "dash")
            self.assertEqual(box.read_file("-"), b"dash")
            box.copy_out("new/.", host)
            self.assertEqual(Path(host, "-a file").read_bytes(), b"\xff\r\n")
            box.copy_in(Path(host), "/tests", user="root")
            self.assertEqual(box.exec("ls /tests", user="root").text, "-a file\n")

    def test_phases(self) -> None:
        with tempfile.TemporaryDirectory() as host:
            with Sandbox(image=IMAGE, fakeroot=True, allow=["@internet"]) as box:
                self.assertTrue(box.exec("wget -qO /opt/page b.test").ok)
                box.revoke("@internet")
                self.assertFalse(box.exec("wget -qO- b.test").ok)
                box.allow("b.test")
                self.assertTrue(box.exec("wget -qO- b.test").ok)
                ready = box.snapshot("ready")
            with Sandbox(image=ready, record=Path(host, "record")) as box:
                self.assertIn(b"b.test", box.read_file("/opt/page"))
            self.assertIn("ok", runtime("record", "verify", f"{host}/record"))

    def test_refusals(self) -> None:
        self.assertRaisesRegex(SandboxError, "hint", Sandbox(image="./missing.tar").start)
        self.assertRaisesRegex(SandboxError, "not found", Sandbox(binary="no-such-runtime").start)
        self.assertRaisesRegex(TypeError, "memroy", Sandbox, memroy="1g")

    def test_odd_commands(self) -> None:
        with Sandbox(image=IMAGE) as box:
            self.assertEqual(box.exec("echo $PATH", env={"PATH": "/none"}).text, "/none\n")
            script = "true\n" * 40_000 + "echo end"
            self.assertRaisesRegex(SandboxError, "as input", box.exec, script)
            self.assertEqual(box.exec("sh", input=script).text, "end\n")

    def test_warnings_are_logged(self) -> None:
        with (
            tempfile.TemporaryDirectory() as host,
            self.assertLogs("aisb", "WARNING") as logs,
            Sandbox(image=IMAGE, record=Path(host, "record")),
        ):
            Path(host, "record").mkdir(exist_ok=True)
            Path(host, "record", "grade").touch()
        self.assertIn("in the way of the record", "".join(logs.output))

    def test_async(self) -> None:
        async def task(n: int) -> bytes:
            async with AsyncSandbox(image=IMAGE) as box:
                await box.write_file("n", str(n))
                return await box.read_file("n")

        async def main() -> None:
            self.assertEqual(await asyncio.gather(*map(task, range(3))), [b"0", b"1", b"2"])
            with Sandbox(image=IMAGE) as box:  # as in a notebook
                self.assertTrue(box.exec("true").ok)

        asyncio.run(main())

    def test_cancelling_ends_the_command(self) -> None:
        async def main() -> None:
            async with AsyncSandbox(image=IMAGE) as box:
                sleeper = asyncio.create_task(box.exec(["sleep", "600"]))
                deadline = time.monotonic() + 60
                while not (await box.exec(["pidof", "sleep"])).ok:
                    self.assertLess(time.monotonic(), deadline)
                sleeper.cancel()
                with self.assertRaises(asyncio.CancelledError):
                    await sleeper
                self.assertFalse((await box.exec(["pidof", "sleep"])).ok)

        asyncio.run(main())

    def eventually(self, holds: Callable[[], object]) -> None:
        deadline = time.monotonic() + 60
        while not holds():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)

    def test_a_killed_harness_leaves_no_sandbox(self) -> None:
        script = f"import aisb; box = aisb.Sandbox(image={IMAGE!r}); box.start(); print(box.id, flush=True); input()"
        command, pipe = [sys.executable, "-c", script], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True) as harness:
            self.assertEqual(harness.stdout.readline().decode(), runtime("list", "-q"))
            os.killpg(harness.pid, signal.SIGKILL)
        self.eventually(lambda: not runtime("list", "-q"))

    def test_a_harness_that_is_killed_during_the_start_leaves_none(self) -> None:
        with tempfile.TemporaryDirectory() as host:
            binary, printed = Path(host, "runtime"), Path(host, "id")
            binary.write_text(
                '#!/bin/sh\ncase "$*" in *--detach*) kill -9 $PPID; exec >"$TMPDIR/id" 2>&1; esac\n'
                'exec aisb-runtime "$@"\n'
            )
            binary.chmod(0o755)
            printed.touch()
            script = f"import aisb; aisb.Sandbox(binary={str(binary)!r}).start()"
            subprocess.run([sys.executable, "-c", script], env=os.environ | {"TMPDIR": host})
            self.eventually(lambda: re.search("(?m)^[0-9a-f]{16}$", printed.read_text()))
            self.eventually(lambda: not runtime("list", "-q"))

    def test_inspect_can_find_the_provider(self) -> None:
        self.assertEqual(entry_points(group="inspect_ai")["aisb"].module, "aisb.inspect_provider")
