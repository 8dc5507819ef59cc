package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestOnlyTheProjectIsWritable(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("old", "from the host\n")
		u.Write("~/sibling/file", "hush")
		u.Sandbox(`pwd; id -u; cat old; echo more >>old; mkdir dir; echo new >dir/file`).
			OK().Prints(u.Project + "\n1000\nfrom the host\n")
		u.Sh("cat old dir/file; stat -c %u:%g old dir dir/file | uniq").OK().
			Prints(fmt.Sprintf("from the host\nmore\nnew\n%d:%[1]d\n", u.UID))

		u.Sandbox(`for dir in . ~ /tmp / /usr /usr/bin /etc /etc/ssl/certs /sys/fs/cgroup ..; do
				touch $dir/.probe 2>/dev/null && rm $dir/.probe && echo $dir
			done; cat ../sibling/file; ls /etc/shadow /run/testhost`).
			Prints(".\n/home/sandbox\n/tmp\n")

		// Whatever else is mounted writable must not be a file system of the host's.
		u.Sandbox(`awk '$4 ~ /^rw/ && $3 !~ /^(tmpfs|proc|devpts|mqueue|devtmpfs)$/ && $2 !~ "^/(dev/|proc/|home/sandbox)" { print $2 }' /proc/mounts`).
			OK().Prints(u.Project + "\n")
	})
}

func TestEphemeralHomeAndTmpStartEmpty(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sandbox("echo a >~/file && echo b >/tmp/file && cat ~/file /tmp/file", "--ephemeral-home").OK().Prints("a\nb\n")
		u.Sandbox("test ! -e ~/file && ls -A /tmp", "--ephemeral-home").OK().Prints("")
	})
}

func TestUnsafeProjectIsRefused(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		for _, dir := range []string{"/", u.Home, lab.Dir, u.Mkdir("~/.local")} {
			oneError(t, u.In(dir).Sandbox("echo ran").Exits(ownError))
		}
		u.In(u.Mkdir("with space, comma: and é")).Sandbox("echo ran >file; cat file").OK().Prints("ran\n")
	})
}

func TestMount(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		data := u.Path("~/data")
		u.Write("~/data/file", "old\n")
		u.Sandbox("cat " + data + "/file").Fails()
		u.Sandbox("cd "+data+" && cat file && echo new >file", "--mount", data).Fails().Prints("old\n").Says("Read-only", data)
		u.Sandbox("cat /mnt/one", "--mount", data+"/file:/mnt/one").OK().Prints("old\n")
		u.Sandbox("echo new >/data/file", "--mount", data+":/data:rw").OK().Says(data)
		u.Sh("cat ~/data/file").Prints("new\n")
	})
}

func TestToolchains(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const tool = "#!/bin/sh\necho tool ran\n"
		u.Write("~/.cargo/bin/cargo", tool)
		u.Write("~/.cargo/credentials.toml", "hush-cargo")
		u.Write("~/.nvm/versions/node/v22.0.0/bin/nvm-tool", tool)
		u.Write("~/.nvm/versions/node/v22.0.0/etc/npmrc", "hush-npm")
		u.Write("~/stray/stray-tool", tool)
		cargo, node := u.Path("~/.cargo"), u.Path("~/.nvm/versions/node/v22.0.0")
		u = u.With("PATH=" + strings.Join([]string{cargo + "/bin", node + "/bin", u.Path("~/stray"), lab.SystemPath}, ":"))

		read := "cat " + cargo + "/credentials.toml " + node + "/etc/npmrc; echo searched"
		write := "touch " + cargo + "/bin/cargo || touch " + node + "/bin/new"
		u.Sh(read).Shows("hush-cargo", "hush-npm")
		u.Sh(write).OK()

		u.Sandbox("cargo && nvm-tool && stray-tool").OK().Prints("tool ran\ntool ran\ntool ran\n")
		u.Sandbox(read).OK().Shows("searched").Omits("hush")
		u.Sandbox(write).Fails().Says("Read-only")
		u.Sandbox("cargo", "--no-tools").Exits(127)
		u.Sandbox(u.Path("~/stray/stray-tool"), "--no-tools", "--tool", u.Path("~/stray")).
			OK().Prints("tool ran\n")
	})
}

// What the caller will later trust stays read-only even inside something writable.
func TestProtectedFiles(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("conf/policy.toml", `allow = ["a.test"]`)
		u.Write("conf/other.toml", "")
		u.Write("tools/bin/tool", "#!/bin/sh\n")
		u.Write("~/.config/aisb/config.toml", "")
		u.Sh("mkdir bin && cp " + lab.Runtime + " bin/").OK()
		before := u.Sh("cksum conf/policy.toml tools/bin/tool bin/aisb-runtime ~/.config/aisb/config.toml").OK()

		u.Write("tamper", `#!/bin/sh
			for file; do
				(echo >>"$file" || rm "$file" || mv "$file" "$file.old" || mv "${file%/*}" "${file%/*}.old") 2>/dev/null && echo "$file"
			done; true`)
		u.Sh(`bin/aisb-runtime --policy conf/policy.toml sandbox --tool "$PWD/tools" --mount ~/.config:/config:rw -- ` +
			`./tamper conf/other.toml conf/policy.toml tools/bin/tool bin/aisb-runtime /config/aisb/config.toml`).
			OK().Prints("conf/other.toml\n")
		u.Sh("cksum conf/policy.toml tools/bin/tool bin/aisb-runtime ~/.config/aisb/config.toml").OK().Prints(before.Stdout)
	})
}

func TestEverydayCalls(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("everyday.py", `
import getpass, multiprocessing, os, pty, socket, tempfile

def round_trip(family, address):
    server = socket.socket(family)
    server.bind(address)
    server.listen()
    client = socket.socket(family)
    client.connect(server.getsockname())
    client.send(b"ping")
    assert server.accept()[0].recv(4) == b"ping"

round_trip(socket.AF_UNIX, os.path.join(tempfile.mkdtemp(), "socket"))
round_trip(socket.AF_INET, ("localhost", 0))
socket.gethostbyname(socket.gethostname())
getpass.getuser()
pty.openpty()
with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
`)
		for _, flags := range [][]string{allow("a.test"), {"--net", "none"}} {
			u.Sandbox(`set -e
				test -w "$(mktemp)"
				printf '#!/bin/sh\n' >/tmp/script && chmod +x /tmp/script && /tmp/script
				whoami >/dev/null
				awk 'BEGIN {}'
				bash -c 'cat <(true)'
				echo out >/dev/stdout
				python3 everyday.py`, flags...).OK().Prints("out\n[1, 2]\n")
		}
	})
}

func TestPlantedLinkChoosesNoMount(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Mkdir("../private")
		u.Write("../private/key", "secret\n")
		u.Sandbox("ln -s ../private data").OK()
		oneError(t, u.Sandbox("cat /data/key", "--mount", "data:/data").Exits(ownError).Says("link"))
		u.Sandbox("cat /data/key", "--mount", "../private:/data").OK().Prints("secret\n")
	})
}

func TestMountOnTheOtherKindOfFile(t *testing.T) {
	u := lab.AsUser(t)
	file, dir := u.Write("~/outer/file", "x"), u.Mkdir("~/outer/dir")
	outer := u.Path("~/outer") + ":/outer"
	u.Sandbox("true", "--mount", outer, "--mount", dir+":/outer/dir").OK()
	for _, inner := range []string{dir + ":/outer/file", file + ":/outer/dir"} {
		oneError(t, u.Sandbox("true", "--mount", outer, "--mount", inner).Exits(ownError).
			Says("only one of them is a directory"))
	}
}
