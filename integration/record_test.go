package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

type manifest struct {
	Version int
	Command []string
	Policy  struct {
		Net    string
		Allow  []string
		Limits struct{ Memory, Pids int64 }
	}
	Image            struct{ Ref, Digest string }
	Started, Ended   time.Time
	ExitStatus       int
	Cause, UsageFrom string
	PeakMemory       int64
	CPUSeconds       float64
	Changes          []struct{ Path, Change, Target, Omitted string }
	RootChanges      []struct{ Path, Change, Owner string }
	Execs            []struct {
		Command     []string
		User, Cause string
		ExitStatus  *int
	}
	Incomplete []string
}

// verified checks a record with our tool and with the standard ones, and returns its manifest.
func verified(t *testing.T, u *lab.User, dir string) (m manifest) {
	t.Helper()
	u.Run("record", "verify", u.Path(dir)).OK().Shows("ok:")
	u.In(dir).Sh("aisb-runtime record key >~/signers && sha256sum -c SHA256SUMS && " +
		"ssh-keygen -Y verify -f ~/signers -I aisb-runtime -n aisb-record -s SHA256SUMS.sig <SHA256SUMS").OK().
		Shows("Good")
	lab.Check(t, json.Unmarshal([]byte(u.Read(dir+"/manifest.json")), &m))
	return m
}

func (m manifest) changes() (list string) {
	for _, c := range m.Changes {
		list += c.Change + " " + c.Path + c.Target + "\n"
	}
	return list
}

func TestRecord(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const script = `echo out; echo err >&2; curl -sS a.test/?q=hush >page; curl -s b.test
			echo more >>edited; rm gone; ln -s /etc/shadow link
			printf odd >"$(printf 'a\\b\nc')"; truncate -s 1T sparse
			python3 -c 'x = bytearray(b"x") * (50 << 20); sum(range(10**7))'; exit 3`
		for i, flags := range [][]string{
			{"--temp", "--from", "."}, {"--temp", "--from", ".", "--disk", "16m"}, {"--review"}, nil,
		} {
			for _, name := range []string{"kept", "edited", "gone", ".env"} {
				u.Write(name, "old\n")
			}
			dir := fmt.Sprint("~/records/", i)
			u.With("TOKEN="+madeUpToken).Sandbox(script, append(flags, "--record", dir, "--allow", "a.test", "--env",
				"TOKEN", "--mask", ".env")...).Exits(3).Prints("out\n")
			m := verified(t, u, dir)
			if m.Version != 2 || m.Command[2] != script || m.ExitStatus != 3 || m.Cause != "exit" ||
				m.Policy.Net != "allow" || m.Policy.Allow[0] != "a.test" ||
				!m.Started.Before(m.Ended) || m.PeakMemory < 50<<20 || m.CPUSeconds <= 0 || len(m.Incomplete) != 1 ||
				m.changes() != "added a\\b\nc\nmodified edited\ndeleted gone\nadded link/etc/shadow\nadded page\nadded sparse\n" {
				t.Errorf("with %v the manifest is %+v", flags, m)
			}
			u.In(dir).Sh("cat stdout stderr changes/edited changes/a*; find . -type l -o -perm /077").
				OK().Prints("out\nerr\nold\nmore\nodd")
			u.NoLeak(dir, madeUpToken, "a.test")
			// The manifest has the script, and so the query.
			if holders := u.Search(dir, "hush", "a.test"); !slices.Equal(holders,
				[]string{u.Path(dir + "/manifest.json")}) {
				t.Errorf("the query is in %q", holders)
			}
			u.In(dir).Sh("cat gate.jsonl manifest.json").Shows(`"b.test"`, `"closed"`, "room for files").
				Omits(madeUpToken)
		}
		oneError(t, u.Sandbox("echo ran", "--record", "~/records/0").Exits(ownError).Says("never overwritten"))
		noScratch(t, u)
	})
}

func TestRecordedEndings(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		n := 0
		ends := func(status int, cause, stdout string, run func(flags ...string)) {
			t.Helper()
			n++
			dir := fmt.Sprint("~/records/", n)
			run("--record", dir)
			lab.Eventually(t, "the record", func() bool { return u.Exists(dir) })
			if m := verified(t, u, dir); m.ExitStatus != status || m.Cause != cause || u.Read(dir+"/stdout") != stdout {
				t.Errorf("want %d by %s, not %+v", status, cause, m)
			}
		}
		ends(137, "exit", "", func(f ...string) { u.Sandbox("exit 137", f...) })
		ends(143, "signal", "", func(f ...string) { u.Sandbox("kill $$", f...) })
		ends(124, "timeout", "", func(f ...string) { u.Sandbox("sleep 600", append(f, "--timeout", "1")...) })
		ends(5, "exit", "bundle\n", func(f ...string) { u.Run("run", f[0], f[1], u.Bundle("echo bundle; exit 5")) })
		ends(137, "killed", "ready\n", func(f ...string) {
			p := u.Start(lab.SandboxArgs(idle, append(f, "--temp")...)...)
			p.Await("ready")
			p.Signal(syscall.SIGKILL)
		})
		ends(6, "exit", "alone\n", func(f ...string) {
			detach(t, u,
				append(f, "--", "sh", "-c", "echo alone; exit 6")...)
		})
		ends(137, "killed", "", func(f ...string) {
			id := detach(t, u, append(f, "--temp", "--disk", "8m")...)
			u.Run("exec", id, "sh", "-c", "echo work >file").OK()
			u.Run("delete", "--force", id).OK()
			u.Sh("cat " + f[1] + "/changes/file").Prints("work\n")
		})
		if !u.Rootless() {
			ends(137, "out-of-memory", "",
				func(f ...string) { u.Sandbox("exec tail /dev/zero", append(f, "--memory", "32m")...) })
		}
		u.Terminal(lab.Runtime, lab.SandboxArgs("echo typed", "--record", "~/tty")...).Wait().OK()
		verified(t, u, "~/tty")
		u.Sh("ls ~/tty").OK().Shows("manifest.json").Omits("stdout")
		u.Run("run", "--detach", "--record", "~/no", u.Bundle("true")).Fails().Says("drop --detach")
		u.With("AISB_RECORD=~/no").Run("create", "--bundle", u.Bundle("true"), "box").Fails().Says("use sandbox or run")
	})
}

func TestRecordIsOutOfReach(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		victim := u.Mkdir("~/victim")
		for i, plant := range []string{
			"ln -s " + victim + " $1", "mkdir $1; ln -s " + victim + " $1/r",
			"mkdir -p $1/r; echo forged >$1/r/stdout",
		} {
			dir := fmt.Sprint("out", i)
			u.Run("sandbox", "--record", dir+"/r", "--", "sh", "-c", "test ! -e $1 && "+plant, "sh", dir).OK().
				Says("was in the way of the record")
			verified(t, u, dir+"/r")
		}
		u.Sh("ls -A ~/victim; ln -s ~/victim planted").Prints("")
		u.Sandbox("true", "--record", "planted/r").Exits(ownError).Says("could have planted")
		u.Sandbox("cat /mnt/share/aisb/keys/record", "--mount", "~/.local:/mnt").Fails().Says("cat: ").Omits("PRIVATE")
		u.Sh("cat ~/.local/share/aisb/keys/record").Shows("PRIVATE")

		// Another file system.
		far := "/run/lock/" + u.Home[strings.LastIndex(u.Home, "/")+1:]
		lab.AsRoot(t).Sh(fmt.Sprintf("install -d -o %d %s", u.UID, far)).OK()
		u.Sandbox("echo x >x", "--record", far+"/r").OK()
		verified(t, u, far+"/r")
	})
}

func TestRecordVerify(t *testing.T) {
	u := lab.AsUser(t)
	u.Sandbox("echo out; echo x >file", "--temp", "--record", "~/good").OK()
	const resum = "; find . -type f ! -name 'SHA256SUMS*' -printf '%P\\n' | xargs sha256sum >SHA256SUMS"
	const resign = "; rm SHA256SUMS.sig; ssh-keygen -qt ed25519 -N '' -f ~/other; " +
		"ssh-keygen -qY sign -f ~/other -n aisb-record SHA256SUMS"
	for _, c := range [][2]string{
		{"echo >>stdout", "changed: stdout\n"},
		{"rm changes/file", "missing: changes/file\n"},
		{"touch changes/new", "added: changes/new\n"},
		{"mv stdout ~/stdout; ln -s ~/stdout stdout", "changed: stdout\n"},
		{"rm SHA256SUMS.sig", "missing: SHA256SUMS.sig\n"},
		{"rm SHA256SUMS", "missing: SHA256SUMS\n"},
		{"echo >>stdout" + resum, "bad signature"},
		{"echo >>stdout" + resum + resign, "untrusted key"},
	} {
		u.Sh("rm -rf ~/bad; cp -r ~/good ~/bad; cd ~/bad; " + c[0]).OK()
		u.Run("record", "verify", u.Path("~/bad")).Exits(1).Shows(c[1]).Omits("ok:")
	}
	u.Run("record", "verify", "--json", "--key", u.Path("~/other.pub"), u.Path("~/bad")).OK().Shows(`"ok": true`)

	stranger := u.With("XDG_DATA_HOME=" + u.Path("~/elsewhere"))
	stranger.Run("record", "verify", u.Path("~/good")).Exits(1).Shows("untrusted key")
	line := u.Run("record", "key").OK().Stdout
	stranger.Run("record", "verify", "--key", u.Write("~/signers", line), u.Path("~/good")).OK()
	stranger.Run("record", "verify", "--key", u.Write("~/signers", strings.Replace(line, "aisb-record", "git", 1)),
		u.Path("~/good")).Exits(2).Says("no public key")
}

func TestRecordCoversTheWholeProject(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.In(u.Mkdir("sub")).Sandbox("touch here ../above", "--project", "..", "--record", "~/record").OK()
		if m := verified(t, u, "~/record"); m.changes() != "added above\nadded sub/here\n" {
			t.Errorf("the manifest is %+v", m)
		}
	})
}

func TestRecordOfAnImage(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		image := taskImage(t, u, v1.Config{WorkingDir: "/testbed"})
		u.Write("task/kept", "")
		u.Write("task/dropped", "")
		for i, flags := range [][]string{nil, {"--disk", "16m"}} {
			dir := fmt.Sprint("~/records/", i)
			id := detach(t, u, append(flags, "--temp", "--fakeroot", image, "--from", "task", "--record", dir)...)
			execIn(u, id, `echo mended >code; rm dropped /opt/gone; rm -r /opt/lib; mkdir /opt/lib; echo new >/opt/lib/new
				chown db /root; echo out; echo err >&2; exit 3`).Exits(3)
			execIn(u, id, "umask 77; echo rows >~/table; sleep 600", "--user", "db", "--timeout", "2").Exits(timedOut)
			execIn(u, id, "true", "--user", "nosuch").Exits(execError)
			u.Run("kill", id).OK()
			// Not awaitStop, whose pauses would give the record time that it must not need.
			for began := time.Now(); stateOf(u, id).Status != "stopped"; {
				if time.Since(began) > lab.Patience {
					t.Fatal("the sandbox does not stop")
				}
			}
			m := verified(t, u, dir)
			var root strings.Builder
			for _, c := range m.RootChanges {
				fmt.Fprintln(&root, c.Change, c.Path, c.Owner)
			}
			const want = "deleted /opt/gone \nadded /opt/lib/new 0:0\ndeleted /opt/lib/old \nmodified /root 101:0\n" +
				"added /var/db/table 101:101\n"
			if m.changes() != "modified code\ndeleted dropped\n" || root.String() != want || len(m.Incomplete) != 0 {
				t.Errorf("with %v the manifest is %+v", flags, m)
			}
			if e := m.Execs; len(e) != 2 || *e[0].ExitStatus != 3 || !strings.Contains(e[0].Command[2], "mended") ||
				e[1].Cause != "timeout" || e[1].User != "101:101" {
				t.Errorf("the execs are %+v", e)
			}
			u.In(dir).Sh("cat changes/code root/var/db/table execs/1/stdout execs/1/stderr").OK().
				Prints("mended\nrows\nout\nerr\n")
		}

		u.Sandbox("echo a >file; echo b >/tmp/file", image, "--record", "~/records/project").OK()
		if m := verified(t, u, "~/records/project"); m.changes() != "added file\n" ||
			m.RootChanges[0].Path != "/tmp/file" {
			t.Errorf("with a project the manifest is %+v", m)
		}
	})
}

func TestRecordSaysWhatItMissedOfAnExec(t *testing.T) {
	u := lab.AsUser(t)
	id := detach(t, u, "--temp", "--record", "~/record")
	client := u.Start("exec", id, "sh", "-c", idle)
	client.Await("ready")
	client.Signal(syscall.SIGKILL)
	client.Wait()
	u.Run("delete", "--force", id).OK()
	if m := verified(t, u, "~/record"); len(m.Incomplete) != 1 || m.Execs[0].ExitStatus != nil {
		t.Errorf("the manifest is %+v", m)
	}
	u.Sh("cat ~/record/execs/1/stdout").Prints("ready\n")
}
