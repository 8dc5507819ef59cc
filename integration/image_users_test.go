package integration

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

const layersDir = "~/.local/share/aisb/layers"

// taskImage writes ~/task.tar: busybox with the accounts root, agent and db, and files of each.
func taskImage(t testing.TB, u *lab.User, config v1.Config) (flag string) {
	busybox, err := os.ReadFile("/bin/busybox")
	lab.Check(t, err)
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	add := func(name string, mode int64, owner int, text string) {
		lab.Check(t, w.WriteHeader(&tar.Header{Name: name, Mode: mode, Uid: owner, Gid: owner, Size: int64(len(text))}))
		_, err := io.WriteString(w, text)
		lab.Check(t, err)
	}
	add("bin/busybox", 0o755, 0, string(busybox))
	for _, applet := range strings.Fields(u.Sh("busybox --list | grep -vx busybox").OK().Stdout) {
		lab.Check(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox"}))
	}
	add("etc/passwd", 0o644, 0,
		"root:x:0:0::/root:/bin/sh\nagent:x:1000:1000::/home/agent:/bin/sh\ndb:x:101:101::/var/db:/bin/sh\n")
	add("etc/group", 0o644, 0, "root:x:0:\nagent:x:1000:\ndb:x:101:\nstaff:x:50:db\n")
	add("root/", 0o700, 0, "")
	add("root/answer", 0o600, 0, "42\n")
	add("home/agent/", 0o700, 1000, "")
	add("var/db/", 0o700, 101, "")
	add("tmp/", 0o1777, 0, "")
	add("tmp/input", 0o644, 0, "input\n")
	add("testbed/", 0o755, 1000, "")
	add("testbed/code", 0o644, 1000, "bug\n")
	add("opt/lib/old", 0o644, 0, "old\n")
	add("opt/gone", 0o644, 0, "")
	lab.Check(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "app", Linkname: "/testbed"}))
	lab.Check(t, w.Close())
	config.Env = append(config.Env, "PATH=/bin")
	return "--image=" + saveImage(t, u, "~/task.tar", imageOf(t, config, layerOf(t, archive.Bytes())))
}

// eachWithUsers is lab.Each, where the ordinary user has subordinate ids and no layer may be left.
func eachWithUsers(t *testing.T, test func(*testing.T, *lab.User)) {
	lab.GrantSubordinates(t)
	lab.Each(t, func(t *testing.T, u *lab.User) {
		t.Cleanup(func() { u.Sh("ls -A " + layersDir).Prints("") })
		test(t, u)
	})
}

func TestImageRunsAsBuilt(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		image := taskImage(t, u, v1.Config{
			User: "agent", WorkingDir: "/app", Env: []string{"TZ=Etc/UTC"},
			Entrypoint: []string{"echo", "entry"}, Cmd: []string{"cmd"},
		})
		u.Write("~/.gitconfig", "[user]\nname = Operator\n")
		u = u.With("TZ=Asia/Tokyo", "LC_ALL=C")
		u.Run("sandbox", "--temp", image).OK().Prints("entry cmd\n")
		const look = `id; echo $HOME $TZ $LANG$LC_ALL; pwd -P; cat code /tmp/input; ls -A ~ 2>&1; stat -c %U /var/db /`
		u.Sandbox(look, "--temp", image).OK().
			Prints("uid=1000(agent) gid=1000(agent) groups=1000(agent)\n/home/agent Etc/UTC\n/testbed\nbug\ninput\ndb\nroot\n")
		u.Sandbox("id; cd; pwd; echo said >/dev/stdout", "--temp", image, "--user", "db").OK().
			Prints("uid=101(db) gid=101(db) groups=50(staff),101(db)\n/var/db\nsaid\n")
		u.Terminal(lab.Runtime, lab.SandboxArgs("stat -Lc owner=%U /dev/stdin", "--temp", image, "--user", "db")...).
			Wait().OK().Shows("owner=db")

		u.Sh("umask 77; aisb-runtime sandbox --temp " + image + " sh -c 'umask; httpd -h /tmp; wget -qO- localhost/input'").
			OK().Prints("0022\ninput\n")
		u.Sandbox("cat /root/answer", "--temp", image, "--user", "root").OK().Prints("42\n")
		for _, script := range []string{"cat /root/answer", "touch /opt/new", "rm /dev/stdout", "su db -c true"} {
			u.Sandbox(script, "--temp", image).Fails().Omits("42")
		}
		// Without capabilities, root is a user like another.
		u.Sandbox("ls /var/db", "--temp", image, "--user", "root").Fails().Says("Permission denied")

		u.Write("task/sub/test", "given\n")
		u.Sandbox("echo more >>sub/test; cat code sub/test; stat -c %U sub", "--temp", image, "--user", "db", "--from",
			"task").
			OK().Prints("bug\ngiven\nmore\ndb\n")
		u.Sandbox("touch file /tmp/file ~/file", "--temp", image, "--read-only").OK()
		u.Sandbox("touch /opt/file", "--temp", image, "--read-only", "--user", "root").Fails().Says("Read-only")

		// With a project, the command is the caller, and the image still has its owners.
		u.Sandbox("id -un; id -u agent; echo $HOME $TZ; touch made; ! cat /root/answer", image).OK().
			Prints("sandbox\n1000\n/home/sandbox Asia/Tokyo\n")
		u.Sh("stat -c %u made").Prints(fmt.Sprintln(u.UID))

		oneError(t, u.Sandbox("true", "--temp", image, "--user", "nosuch").Exits(ownError).Says("/etc/passwd"))
		oneError(t, u.Sandbox("true", "--temp", image, "--user", "70000").Exits(ownError).Says("no id 70000"))
		oneError(t, u.Sandbox("true", image, "--user", "db").Exits(ownError).Says("--temp"))
	})
}

func TestImageWithAWritableMount(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		flags := []string{"--temp", taskImage(t, u, v1.Config{}), "--mount", u.Mkdir("~/out") + ":/out:rw", "--user"}
		for _, user := range []string{"root", "agent", "db"} {
			r := u.Sandbox("touch /out/"+user, append(flags, user)...)
			if user == "db" && u.Rootless() {
				r.Exits(ownError).Says("only uid 1000")
				continue
			}
			r.OK()
			u.Sh("stat -c %u ~/out/" + user).Prints(fmt.Sprintln(u.UID))
		}
		for _, script := range []string{"echo kept >~/note", "grep kept ~/note"} {
			u.Sandbox(script, flags[0], flags[1], "--home-volume", "named").OK()
		}
	})
}

func TestExecAndCopyAsAnotherUser(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		id := detach(t, u, "--temp", taskImage(t, u, v1.Config{User: "agent", WorkingDir: "/testbed"}))
		execIn(u, id, "cat /root/answer").Fails()
		execIn(u, id, "cat ~/answer; grep CapEff /proc/self/status", "--user", "root").OK().
			Prints("42\nCapEff:\t0000000000000000\n")
		execIn(u, id, "pwd; id -gn", "--cwd", "../opt", "--user", "db:staff").OK().Prints("/opt\nstaff\n")
		execIn(u, id, "sleep 600", "--user", "db", "--timeout", "0.2").Exits(timedOut)
		oneError(t, execIn(u, id, "true", "--user", "nosuch").Exits(execError))

		u.Write("tests/run", "#!/bin/sh\necho passed >/root/reward; chmod 4700 /root/reward || true\n")
		u.Run("cp", "tests", id+":").OK()
		u.Run("cp", "--any-path", "tests", id+":/tests").Fails().Says("permission denied")
		u.Run("cp", "tests", id+":/tests").Fails().Says("--any-path")
		u.Run("cp", "--any-path", "--user", "root", "tests", id+":/grader/tests").OK()
		execIn(u, id, "/grader/tests/run; stat -c %U tests/run /grader/tests", "--user", "root").OK().
			Prints("agent\nroot\n")
		u.Run("cp", "--any-path", id+":/root/reward", "reward").Fails().Says("permission denied")
		u.Run("cp", "--any-path", "--user", "root", id+":/root/reward", "reward").OK()
		u.Sh("cat reward; stat -c %u reward").Prints(fmt.Sprintf("passed\n%d\n", u.UID))

		// A link is followed inside, and only when asked.
		u.Write("~/secret", "the host's")
		execIn(u, id, "ln -s /tmp/input inner; ln -s "+u.Path("~/secret")+" outer; mkdir dir; ln -s /etc dir/out").OK()
		u.Run("cp", id+":inner", "inner").Fails().Says("refused")
		u.Run("cp", "--any-path", id+":inner", "inner").OK()
		u.Run("cp", "--any-path", id+":outer", "outer").Fails().Says("no such file")
		u.Run("cp", "--any-path", id+":/testbed/dir", "dir").Fails().Says("dir/out is refused")
		u.Run("cp", "missing", id+":").Fails().Says("missing")
		u.Sh("cat inner; ls -A dir outer").Prints("input\ndir:\n")
	})
}

// An exec starts in our own binary, with more rights than its command has.
func TestImageCannotReplaceTheFirstStep(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		id := detach(t, u, "--temp", taskImage(t, u, v1.Config{}))
		execIn(u, id, "test -x /dev/aisb-init && mv /run /moved").OK()
		for _, script := range []string{"mv /dev /moved2", "mv /dev/aisb-init /dev/moved", "echo >/dev/aisb-init"} {
			execIn(u, id, script).Fails()
		}
	})
}

func TestFakeroot(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		image := taskImage(t, u, v1.Config{User: "agent"})
		const install = `mkdir /data && chown db:db /data && su db -c "touch /data/f; id -un" &&
			cp /bin/busybox tool && chmod 4755 tool && stat -c %a tool`
		u.Sandbox(install, "--temp", image, "--user", "root").Fails()
		shown := u.Mkdir("~/shown")
		id := detach(t, u, "--temp", "--fakeroot", image, "--mount", shown+":/shown", "--record", "~/record")
		execIn(u, id, install).OK().Prints("db\n4755\n")
		execIn(u, id, "grep CapEff /proc/self/status", "--user", "db").Prints("CapEff:\t0000000000000000\n")
		for script, says := range map[string]string{
			"touch /shown/file":                 "Read-only",
			"umount /shown":                     "not permitted",
			"mount -o remount,rw /shown":        "permission denied",
			"ip link set aisb0 down":            "not permitted",
			"unshare -U true":                   "not permitted",
			"mknod /disk b 8 0":                 "not permitted",
			"wget -qO- " + lab.OtherAddr:        "wget: ",
			"echo 1 >/proc/sys/kernel/hostname": "Read-only",
		} {
			execIn(u, id, script).Fails().Says(says)
		}
		unseen(t, lab.Seen())

		sleeper := u.Start("exec", id, "sh", "-c", "echo ready; exec sleep 609")
		sleeper.Await("ready")
		var status string
		lab.Eventually(t, "the sleep", func() bool {
			for _, pid := range lab.Running(t, "sleep 609") {
				if status = u.Read(fmt.Sprintf("/proc/%d/status", pid)); strings.Contains(status, "Name:\tsleep") {
					return true
				}
			}
			return false
		})
		if strings.Contains(status, "Uid:\t0\t") || strings.Contains(status, fmt.Sprintf("Uid:\t%d\t", u.UID)) {
			t.Errorf("root inside is somebody on the host:\n%s", status)
		}
		u.Run("cp", id+":tool", "tool").OK()
		u.Run("delete", "--force", id).OK()
		sleeper.Wait()
		u.Sh("stat -c '%u %a' tool ~/record/changes/tool").Prints(fmt.Sprintf("%d 755\n%[1]d 600\n", u.UID))

		oneError(t, u.Sandbox("true", "--fakeroot", image).Exits(ownError).Says("--temp or --review"))
		// Where a file can reach the host, it gets no set-user-id bit.
		u.Sandbox("id -u; touch held; chmod 0 held; cat held && ! chmod 4755 held", "--fakeroot", "--review").OK().
			Prints("0\n")
		if !u.Rootless() {
			u.Sandbox("touch /shown/f && ! chmod 4755 /shown/f", "--temp",
				"--fakeroot", image, "--mount", shown+":/shown:rw").OK()
			oneError(t, u.Run("run", "--fakeroot", u.Bundle("true")).Fails().Says("needs a user namespace"))
		}
	})
}

func TestImageWithoutSubordinateIDs(t *testing.T) {
	u := lab.AsUser(t)
	image := taskImage(t, u, v1.Config{User: "agent"})
	u.Sandbox("true", "--temp", image).Exits(ownError).Says("/etc/subuid", "usermod", "--user root")
	u.Sandbox("true", "--temp", image, "--fakeroot").Exits(ownError).Says("fakeroot needs several users", "usermod")
	u.Sandbox("id -un; touch /opt/new", "--temp", image, "--user", "root").OK().Prints("root\n").Says("owns all")
	id := detach(t, u, "--temp", image, "--user", "root")
	oneError(t, execIn(u, id, "true", "--user", "db").Exits(execError).Says("one user"))
	execIn(u, id, "echo kept >/opt/new", "--user", "root").OK()
	u.Run("snapshot", id, "one").OK()

	lab.GrantSubordinates(t)
	u.Sandbox("id -un", "--temp", image).OK().Prints("agent\n").Omits("owns all")
	u.Sandbox("cat /opt/new", "--temp", "--image", "snapshot:one", "--user", "root").OK().Prints("kept\n").
		Says("one user")
}

func TestImageLayerIsOnDisk(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		image := taskImage(t, u, v1.Config{})
		write := func(dir string) string { return "dd if=/dev/zero of=" + dir + "/big bs=1M count=20" }
		u.Sandbox(write("/opt"), "--temp", image, "--disk", "32m", "--tmp-size", "1m").OK()
		for _, dir := range []string{".", "/tmp"} {
			u.Sandbox(write("/opt")+" && "+write(dir), "--temp", image, "--disk", "32m").Fails().Says("No space")
		}
		if !u.Rootless() {
			u.Sandbox("dd if=/dev/zero of=/opt/big bs=1M count=100", "--temp", image, "--memory", "48m").OK()
		}
	})
}

func TestLayerGoesOnEveryPathOut(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		flags := []string{"--temp", "--fakeroot", taskImage(t, u, v1.Config{}), "--name", "box"}
		for i, victims := range slices.Repeat([][]string{{"caller"}, {"monitor"}, {"monitor", "caller"}}, 2) {
			if i == 3 {
				flags = append(flags, "--disk", "8m")
			}
			p := u.Start(lab.SandboxArgs("su db -c 'mkdir -m 700 ~/d; touch ~/d/f'; "+idle, flags...)...)
			p.Await("ready")
			u.Sh("ls " + layersDir).Shows("box")
			killRun(t, u, p, victims)
			lab.Eventually(t, "the layer to go", func() bool { return u.Sh("ls "+layersDir).Stdout == "" })
		}
		// A power cut can lose the journal. eachWithUsers checks that this layer goes too.
		u.Write(layersDir+"/old-0000/store/upper/file", "")
		u.Run("delete", "--force", "box").OK()
	})
}

// With subordinate ids an ordinary user's runtime has capabilities, and its container more users than the rest expects.
func TestImageWithTheOtherFeatures(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		u = withStandIns(u)
		repository(u)
		image := taskImage(t, u, v1.Config{User: "db"})
		u.Write(".env", "hush")
		u.Write("~/.pi/agent/settings.json", `{"theme": "bridged"}`)
		const work = "cat .env; grep -c ref: .git/HEAD; echo x >new; (echo >.git/hooks/pre-commit) || true"
		u.Sandbox(work, image, "--mask", ".env", "--review").OK().Prints("1\n")
		u.Run("review", "discard").OK()
		u.Sandbox(work, image, "--mask", ".env").OK().Prints("1\n")
		u.Sh("ls new .git/hooks/pre-commit").Prints("new\n")
		u.Run("undo").OK()
		u.Sh("ls new").Fails()

		id := detach(t, u, "--temp", image, "--agent", "pi", "--allow", "a.test")
		execIn(u, id, "grep -c bridged ~/.pi/agent/settings.json; stat -c %U ~/.pi; wget -qO- a.test").OK().
			Prints("1\ndb\n" + lab.Hello("a.test"))
		checkConfined(t, id)
		execIn(u, id, "cat /proc/1/status /proc/self/status | grep ^Cap | cut -f2 | uniq").Prints("0000000000000000\n")
	})
}

func TestFakerootInABundle(t *testing.T) {
	u := lab.AsRoot(t)
	bundle := func(annotations map[string]string, firstID uint32) string {
		return u.Bundle("touch /tmp/f; chown 7 /tmp/f", func(s *specs.Spec) {
			s.Annotations = annotations
			s.Process.Capabilities = nil
			s.Linux.Namespaces = append(s.Linux.Namespaces, specs.LinuxNamespace{Type: specs.UserNamespace})
			s.Linux.UIDMappings = []specs.LinuxIDMapping{{HostID: firstID, Size: 65536}}
			s.Linux.GIDMappings = s.Linux.UIDMappings
		})
	}
	lab.Check(t, os.Chmod(u.Home, 0o755))
	asks := map[string]string{"aisb.fakeroot": "true"}
	u.Run("run", "--net", "none", bundle(asks, lab.Subordinates)).OK()
	u.Run("run", "--net", "none", bundle(nil, lab.Subordinates)).Fails().Says("not permitted")
	oneError(t, u.Run("run", "--net", "none", bundle(asks, 0)).Fails().Says("needs a user namespace"))
}
