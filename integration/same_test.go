package integration

import (
	"fmt"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// These tests do real work twice, outside and inside, and compare. The sandbox gets no flag but its rules.

// twice runs a script in a sandbox and then outside, each time on the project as it is now. Both must end
// with status, and print the same. The sandbox goes first, so that it cannot profit from the host's caches.
func twice(t *testing.T, u *lab.User, status int, script string, flags ...string) lab.Result {
	t.Helper()
	u = u.For(t).With("TMPDIR=" + u.Mkdir("~/scratch")) // where tools may leave files
	const restore = `find . -mindepth 1 -delete && cp -a ~/pristine/. . && rm -r ~/pristine`
	u.Sh("cp -a . ~/pristine").OK()
	inside := u.Sandbox(script, flags...)
	u.Sh(restore).OK()
	outside := u.Sh(script).Exits(status)
	return inside.Exits(status).Prints(outside.Stdout).Omits("left out", "gate refused")
}

// nodeProject installs, builds and tests with a package manager. The second test fails on purpose.
func nodeProject(t *testing.T, client, command string) {
	u, _ := withNPMMirror(t, client)
	u.Write("package.json", `{"name": "p", "version": "1.0.0", "license": "MIT", "dependencies": {"isarray": "1.0.0"},
		"scripts": {"build": "node build.js", "test": "node built.js", "broken": "node built.js 3"}}`)
	u.Write("build.js", "require('fs').writeFileSync('built.js', "+
		"`console.log('${require('isarray')}', process.version); process.exit(+process.argv[2] || 0)`)")
	script := fmt.Sprintf("%s --version && %[1]s install >&2 && %[1]s run build >&2 && %[1]s run test | grep ^isarray"+
		" && ls && %[1]s run broken >&2", command)
	twice(t, u, 3, script, "--allow", "@npm").Shows("isarray v", "built.js\n")
}

func TestSameAsOutsideWithYarn(t *testing.T) { nodeProject(t, "yarn1/node_modules/.bin", "yarn") }

func TestSameAsOutsideEveryDay(t *testing.T) {
	for name, script := range map[string]string{
		"make and C": `printf 'int main(){return 0;}' >a.c; printf 'a: a.o\n' >Makefile; make -j2 && ./a`,
		"archives": `mkdir d; echo a >d/a; ln d/a d/b; ln -s a d/c; tar czf x.tgz d; rm -r d; tar xzf x.tgz
			stat -c '%n %h %a %F' d/?`,
		"time zone": `TZ=Asia/Tokyo date -d @0; date -d @0
			node -p 'Intl.DateTimeFormat().resolvedOptions().timeZone'`,
		"locale":      `locale charmap; echo é | wc -m; python3 -c 'import sys; print(sys.stdout.encoding)'`,
		"login shell": `bash -lc 'command -v git; echo $0'`,
		"packages":    `dpkg-query -W -f '${Status}\n' coreutils; dpkg -S /usr/bin/env`,
		"machine": `uname -srm; nproc; getconf PAGESIZE; grep -c ^processor /proc/cpuinfo
			. /etc/os-release; echo $ID`,
		"limits":       `umask; ulimit -n; ulimit -s`,
		"names":        `getent services ssh; getent protocols tcp; getent ahostsv4 localhost | head -1`,
		"media types":  `python3 -c 'import mimetypes; print(mimetypes.guess_type("a.epub"))'`,
		"locks":        `mkfifo f; (echo a >f &); cat f; flock l flock -n l true; echo $?`,
		"jobs":         `sleep 9 & kill $!; wait $!; echo $?; timeout 0.1 sleep 9; echo $?; yes | head -1; nice nice`,
		"runtime dirs": `test -w /var/tmp && test -d /var/run/ && echo present`,
		"terminal":     `script -qec 'test -t 0 && tput -T xterm colors' /dev/null </dev/null`,
		"ssh keys": `ssh-keygen -q -t ed25519 -N '' -f k && eval $(ssh-agent) >&2 && ssh-add -q k
			ssh-add -l | cut -d' ' -f1; ssh-agent -k >&2; ssh -G a.test | grep ^port`,
		"file watch": `node -e 'const fs = require("fs")
			fs.watch(".", (_, name) => { console.log(name); process.exit() }); fs.writeFileSync("seen", "")'`,
		"local server": `node -e 'const s = require("http").createServer((_, r) => r.end("served\n")).listen(0, () =>
			require("child_process").exec("curl -s localhost:" + s.address().port, (_, out) => {
				console.log(out); s.close() }))'`,
	} {
		t.Run(name, func(t *testing.T) {
			u := lab.AsUser(t)
			if twice(t, u, 0, script).Stdout == "" {
				t.Error("nothing was compared")
			}
		})
	}
}
