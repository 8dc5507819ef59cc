package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// tmux is a real terminal of 80 columns and 24 rows, with a shell in it.
type tmux struct {
	t *testing.T
	u *lab.User
}

func startTmux(t *testing.T, u *lab.User) tmux {
	m := tmux{t, u}
	// In the foreground, so that the test can wait for its end.
	server := lab.Start(t, u.Command("tmux", "-D", "-f", "/dev/null", "-S", u.Path("~/tmux")))
	lab.Eventually(t, "tmux to listen", func() bool { return u.Exists("~/tmux") })
	t.Cleanup(func() {
		m.run("kill-server")
		server.Wait()
	})
	m.run("new-session", "-d", "-x", "80", "-y", "24", "env", "PS1=prompt>", "sh")
	m.await("prompt>")
	return m
}

func (m tmux) run(args ...string) string {
	m.t.Helper()
	cmd := m.u.Command("tmux", append([]string{"-N", "-S", m.u.Path("~/tmux")}, args...)...)
	return lab.Start(m.t, cmd).Wait().OK().Stdout
}

// await returns the screen once it has all the parts.
func (m tmux) await(parts ...string) (screen string) {
	m.t.Helper()
	shown := false
	defer func() {
		if !shown {
			m.t.Logf("the screen:\n%s", screen)
		}
	}()
	lab.Eventually(m.t, fmt.Sprintf("%q on the screen", parts), func() bool {
		screen = m.run("capture-pane", "-p")
		for _, part := range parts {
			if !strings.Contains(screen, part) {
				return false
			}
		}
		return true
	})
	shown = true
	return screen
}

// answer waits for the question about a target to take an answer, presses a key, and waits for the question to go.
func (m tmux) answer(target, key string) {
	m.t.Helper()
	m.await("\n  "+target+"\n", "[o] once")
	m.run("send-keys", key)
	m.await("No connection is waiting")
}

// flood connects to many names at once, and looks up one that would clear a terminal and name its window.
const flood = `import socket
held = [socket.create_connection((f"n{i}.flood.test", 80)) for i in range(200)]
try: held[-1].recv(1)
except ConnectionResetError: pass
name = b"\x1b[2J\x1b]2;owned\x07"
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
s.sendto(b"\0\1\1\0\0\1\0\0\0\0\0\0" + bytes([len(name)]) + name + b"\4test\0\0\1\0\1", ("198.18.0.1", 53))
s.recv(512)`

func TestWatchInATerminal(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("~/.config/aisb/config.toml", "# mine\n")
	m := startTmux(t, u)
	m.run("send-keys", "stty -g >~/modes; aisb-runtime gate watch; stty -g | cmp - ~/modes && echo status-$?", "Enter")
	m.await("No sandbox with a gate is running yet")

	// A sandbox that starts later is asked about from its first connection on.
	first := u.Start(lab.SandboxArgs("curl -fsS http://a.test/bytes/2048 | wc -c", "--name", "first")...)
	m.await("first wants to connect", "rule: a.test\n")
	unseen(t, lab.Seen())
	m.answer("a.test:80", "o")
	first.Wait().OK().Prints("2048\n").Omits("refused")

	background(t, u, "job", "--deny", "denied.a.test")
	fetch := func(url string) *lab.Process { return u.Start("exec", "job", "curl", "-fsS", url) }
	waiting := fetch("https://a.test")
	m.await("[o] once")
	m.run("send-keys", "F1") // which ends in P, and is no answer
	// Once the countdown has moved on, that has been read, and the next key comes by itself.
	pressed := m.await("[o] once")
	lab.Eventually(t, "the countdown", func() bool { return m.await("[o] once") != pressed })
	m.answer("a.test:443", "r")
	waiting.Wait().OK().Prints(lab.Hello("a.test"))
	fetch("http://a.test/bytes/3145728").Wait().OK()
	m.await("allowed for this run: a.test", " 3.0", "MiB")

	waiting = fetch("http://b.test:9999")
	m.answer("b.test:9999", "p")
	waiting.Wait().OK()
	saved := fmt.Sprintf("# mine\n\n[project.%q]\nallow = [\"b.test:9999\"]\n", u.Project)
	if got := u.Read(userConfig); got != saved {
		t.Errorf("the configuration is %q", got)
	}

	// A long name is shown whole, and a no holds for the run.
	long := "github.com." + strings.Repeat("x", 60) + "." + strings.Repeat("y", 30) + ".a.test"
	lab.Seen()
	waiting = fetch("http://" + long)
	if screen := m.await("[o] once"); !strings.Contains(strings.ReplaceAll(screen, "\n", ""), long+":80") {
		t.Errorf("the screen:\n%s", screen)
	}
	m.run("send-keys", "n")
	waiting.Wait().Fails()
	fetch("http://" + long).Wait().Fails()
	fetch("http://denied.a.test").Wait().Fails()
	m.await("No connection is waiting", "denied.a.test: denied by a rule")

	waiting = fetch("http://v6.test")
	m.await("v6.test:80")
	u.Run("exec", "job", "python3", "-c", flood).OK()
	m.await("\n  v6.test:80\n", "7 more to come", "\n  a.test  ", "\n  b.test  ", "n199.flood.test", `\027[2J\027]2\;owned`)
	if title := m.run("display-message", "-p", "#{pane_title}"); strings.Contains(title, "owned") {
		t.Errorf("the window is named %q", title)
	}

	m.run("send-keys", "q")
	waiting.Wait().Fails()
	unseen(t, lab.Seen())
	if screen := m.await("status-0"); strings.Contains(screen, "v6.test") {
		t.Errorf("the screen was not put back:\n%s", screen)
	}
}

func TestWatchAsJSON(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		background(t, u, "job", "--deny", "denied.a.test")
		background(t, u, "other")
		fetch := func(id, url string) *lab.Process { return u.Start("exec", id, "curl", "-fsS", url) }
		fetch("job", "http://a.test").Wait().Exits(6) // with no watcher, the name does not resolve
		oneError(t, u.Run("gate", "watch").Fails().Says("needs a terminal", "--json"))

		watcher := lab.Start(t, u.Command("/bin/sh", "-c", "exec aisb-runtime gate watch --json job 2>&1"))
		watcher.Await("watching job")
		fetch("other", "http://a.test").Wait().Exits(6)
		fetch("job", "http://denied.a.test").Wait().Exits(6)
		allowed, denied := fetch("job", "https://a.test"), fetch("job", "http://b.test:9999")
		watcher.Await(`"rule"`)
		watcher.Await(`"rule"`)
		unseen(t, lab.Seen())
		u.Run("gate", "deny", "job", "b.test").OK()
		denied.Wait().Exits(7)
		unseen(t, lab.Seen())
		u.Run("gate", "allow", "job", "a.test").OK()
		allowed.Wait().OK().Prints(lab.Hello("a.test"))

		// The watcher finds a gate that was restarted, and its death refuses what waits.
		lab.Check(t, syscall.Kill(helperOf(t, "gate serve", "job"), syscall.SIGKILL))
		watcher.Await("watching job")
		lab.Seen()
		waiting := fetch("job", "http://v6.test")
		watcher.Await("v6.test")
		watcher.Signal(syscall.SIGKILL)
		waiting.Wait().Fails()
		unseen(t, lab.Seen())
		u.Run("gate", "logs", "job").OK().Shows("v6.test:80: no rule allows it;").Omits("did not answer")

		asked := map[string]string{}
		for line := range strings.Lines(watcher.Wait().Stdout) {
			var q struct{ ID, Project, Host, Rule string }
			if json.Unmarshal([]byte(line), &q) == nil && q.ID == "job" && q.Project == u.Project {
				asked[q.Host] += q.Rule
			}
		}
		if got := fmt.Sprint(asked); got != "map[a.test:a.test b.test:b.test:9999 v6.test:v6.test]" {
			t.Errorf("it asked %s", got)
		}
	})
}

func TestWatchOfOneContainer(t *testing.T) {
	u := lab.AsUser(t)
	background(t, u, "closed", "--net", "none")
	oneError(t, u.Run("gate", "watch", "--json", "closed").Fails().Says("net is none"))

	box := u.Start(lab.SandboxArgs(idle, "--name", "box", "--deny", "POST a.test/**")...)
	box.Await("ready")
	term := u.Terminal(lab.Runtime, "gate", "watch", "box")
	term.Await("CONNECTIONS")
	// What is allowed once is still inspected.
	both := u.Start("exec", "box", "sh", "-c", "curl -sS https://a.test --next -d x https://a.test")
	term.Await("[o] once")
	term.Type("o")
	both.Wait().Shows(lab.Hello("a.test"), "denied by a rule")

	box.Signal(syscall.SIGTERM)
	box.Wait()
	term.Wait().OK()
	oneError(t, u.Run("gate", "watch", "--json", "box").Fails().Says("has ended"))
}
