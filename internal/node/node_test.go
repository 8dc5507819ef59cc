package node

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/aisb-runtime/aisb-runtime/internal/podsync"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(host string) gatelog.Entry {
	e := gatelog.New(gatelog.DNS, host, 0)
	e.Reason, e.Fix = "no rule allows it", "--allow "+host
	return e
}

// A fixture is a reporter with pods whose logs the test writes, and a clock that the test moves.
type fixture struct {
	*reporter
	t    *testing.T
	now  time.Time
	out  bytes.Buffer
	logs map[string]*gatelog.Writer
	runs []*store.Run
	dir  string
}

func newFixture(t *testing.T, names ...string) *fixture {
	f := &fixture{t: t, now: time.Now(), logs: map[string]*gatelog.Writer{}, dir: t.TempDir()}
	f.restart()
	pods := map[string]pod{}
	for _, name := range names {
		pods[name] = pod{object{"Pod", "team", name, name}, map[string]string{"aisb.allow": "a.test"}}
		f.update(pods, []podsync.Status{{UID: name, Running: true, Log: f.addRun(name)}})
	}
	return f
}

// restart replaces the reporter, as after a crash. The API server has no pods.
func (f *fixture) restart() {
	log, m := slog.New(slog.DiscardHandler), newMetrics()
	f.reporter = newReporter(Config{Log: log, Decisions: &f.out}, newEventQueue(log, m), m, func(string) {})
	f.history, f.statePath = func() []*store.Run { return f.runs }, f.dir+"/node.json"
	f.load()
	f.update(map[string]pod{}, nil)
}

// addRun puts a pod in the node's history, and returns the path of its log.
func (f *fixture) addRun(name string) string {
	run := &store.Run{Dir: f.t.TempDir(), Pod: spec.Pod{Namespace: "team", Name: name, UID: name}}
	file, err := os.OpenFile(run.GateLog(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	check(f.t, err)
	f.t.Cleanup(func() { file.Close() })
	f.logs[name], f.runs = gatelog.NewWriter(file), append(f.runs, run)
	return file.Name()
}

// wantShipped compares the lines on standard output, each as NAMESPACE/POD HOST, in any order.
func (f *fixture) wantShipped(want ...string) {
	f.t.Helper()
	var got []string
	for line := range bytes.Lines(f.out.Bytes()) {
		var d decision
		check(f.t, json.Unmarshal(line, &d))
		got = append(got, d.Namespace+"/"+d.Pod+" "+d.Host)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		f.t.Errorf("shipped %q, want %q", got, want)
	}
}

// after steps twice, the second time a while later, and returns the Events.
func (f *fixture) after(d time.Duration) (events []event) {
	check(f.t, f.step(f.now))
	f.now = f.now.Add(d)
	check(f.t, f.step(f.now))
	for len(f.events.waiting) > 0 {
		events = append(events, <-f.events.waiting)
	}
	return events
}

func TestRefusalsAreGrouped(t *testing.T) {
	f := newFixture(t, "p")
	for _, host := range []string{"b.test", "c.test", "b.test", "1.0.0.10.in-addr.arpa"} {
		check(t, f.logs["p"].Write(refused(host)))
	}
	const want = "Refused lookup of b.test: no rule allows it (2 times); lookup of c.test: no rule allows it. " +
		`If the node's policy permits, set the annotation aisb.allow: "a.test, b.test, c.test". ` +
		"A name that it does not permit cuts the pod's network until it is removed"
	if events := f.after(gatherFor); len(events) != 1 || events[0].message != want {
		t.Errorf("got %+v", events)
	}
	check(t, f.logs["p"].Write(refused("b.test")))
	if events := f.after(repeatAfter / 2); len(events) != 0 {
		t.Errorf("a repeat was told at once: %+v", events)
	}
	if events := append(f.after(repeatAfter), f.after(gatherFor)...); len(events) != 1 {
		t.Errorf("a repeat was not told later: %+v", events)
	}
	if n := strings.Count(f.out.String(), `{"namespace":"team","pod":"p","v":1,`); n != 5 {
		t.Errorf("%d decisions were shipped:\n%s", n, &f.out)
	}
}

func TestAFloodIsBoundedAndStarvesNobody(t *testing.T) {
	names := []string{"quiet"}
	for i := range 10 {
		names = append(names, fmt.Sprint("noisy", i))
	}
	f := newFixture(t, names...)
	const period, tick = 20 * time.Minute, 5 * time.Second
	var events []event
	for i := range int(period / tick) {
		for _, name := range names[1:] {
			check(t, f.logs[name].Write(refused(fmt.Sprint("n", i, ".test"))))
		}
		if i == int(period/tick/2) {
			check(t, f.logs["quiet"].Write(refused("needed.test")))
		}
		events = append(events, f.after(tick)...)
	}
	if most := nodeRefusalsBurst + int(period/nodeRefusalsEvery); len(events) > most || len(events) < most-2 {
		t.Errorf("%d Events, where the limit is %d", len(events), most)
	}
	if !slices.ContainsFunc(events, func(e event) bool { return e.about.Name == "quiet" }) {
		t.Error("the quiet pod got no Event")
	}
}

func TestMessagesAreBoundedText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var r refusals
		for _, host := range rapid.SliceOfN(rapid.StringN(1, 400, -1), 1, 2*maxKinds).Draw(t, "hosts") {
			r.add(refused(host), time.Now())
		}
		message := plain(r.tell(map[string]string{"aisb.allow": rapid.String().Draw(t, "allow")}, time.Now()))
		if len(message) > maxMessage || len(r.kinds) > maxKinds ||
			strings.ContainsFunc(message, func(c rune) bool { return c < ' ' || c > '~' }) {
			t.Fatalf("%d kinds, and the message %q", len(r.kinds), message)
		}
	})
}

func TestEveryLineIsShippedOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	rapid.Check(t, func(r *rapid.T) {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_TRUNC, 0o600)
		check(t, err)
		defer file.Close()
		w, buffer := gatelog.NewWriter(file), make([]byte, 400)
		var p position
		var written, shipped []string
		emptied := false
		read := func() bool {
			emptied = false
			more, err := p.read(path, buffer, func(e gatelog.Entry) { shipped = append(shipped, e.Host) })
			check(t, err)
			return more
		}
		r.Repeat(map[string]func(*rapid.T){
			"write": func(*rapid.T) {
				written = append(written, fmt.Sprint("n", len(written)))
				check(t, w.Write(refused(written[len(written)-1])))
			},
			"read": func(*rapid.T) { read() },
			"empty": func(*rapid.T) {
				if !emptied { // the agent offers a log again only after it has read it again
					w.Empty(p.Offset)
				}
				emptied = true
			},
			"restart": func(*rapid.T) {
				saved, err := json.Marshal(p)
				check(t, err)
				p = position{}
				check(t, json.Unmarshal(saved, &p))
			},
		})
		for more := true; more; {
			more = read()
		}
		if !slices.Equal(written, shipped) {
			r.Fatalf("wrote %v, shipped %v", written, shipped)
		}
	})
}

func TestThePolicyFromBeforeComesBack(t *testing.T) {
	for _, before := range []string{"", "by hand"} {
		f := policyFile(filepath.Join(t.TempDir(), "config.toml"))
		if before != "" {
			check(t, os.WriteFile(string(f), []byte(before), 0o644))
		}
		for _, text := range []string{"first", "second"} {
			check(t, f.write(text))
			if !f.holds(text) {
				t.Errorf("the file does not hold %q", text)
			}
		}
		check(t, f.remove())
		check(t, f.remove())
		left, _ := filepath.Glob(string(f) + "*")
		if after, _ := os.ReadFile(string(f)); string(after) != before || len(left) != min(1, len(before)) {
			t.Errorf("%q became %q, and %v are left", before, after, left)
		}
	}
}

func TestContainerdGetsItsFileBackIfItDoesNotRestart(t *testing.T) {
	const before = "version = 2\n"
	dir := t.TempDir()
	c := Config{BinDir: dir, ContainerdConfig: dir + "/config.toml", Log: slog.New(slog.DiscardHandler)}
	check(t, os.WriteFile(c.ContainerdConfig, []byte(before), 0o644))
	c.Restart = []string{"sh", "-c", "echo >>" + dir + "/restarts; ! grep -q aisb " + c.ContainerdConfig}
	err := configureContainerd(t.Context(), c, dir+"/owed")
	after, _ := os.ReadFile(c.ContainerdConfig)
	restarts, _ := os.ReadFile(dir + "/restarts")
	if err == nil || string(after) != before || len(restarts) != 2 {
		t.Errorf("after %d restarts, got %v and %q", len(restarts), err, after)
	}
}

func TestTheLastDecisionsOfADeletedPodAreShipped(t *testing.T) {
	f := newFixture(t, "p")
	f.after(0)
	f.update(map[string]pod{}, nil)
	f.after(time.Second)
	check(t, f.logs["p"].Write(refused("last.test")))
	f.after(catchUpEvery)
	f.wantShipped("team/p last.test")
	f.runs = nil
	f.after(catchUpEvery)
	if len(f.tracked)+len(f.state.Pods) > 0 {
		t.Errorf("a pod that the node has forgotten is still known: %v, %v", f.tracked, f.state.Pods)
	}
}

func TestACrashRepeatsAndSkipsNothing(t *testing.T) {
	f := newFixture(t, "p")
	check(t, f.logs["p"].Write(refused("before.test")))
	f.after(0)
	// While the agent is down, one pod is deleted, and another comes and goes.
	check(t, f.logs["p"].Write(refused("meanwhile.test")))
	f.addRun("unseen")
	check(t, f.logs["unseen"].Write(refused("brief.test")))
	for range 2 {
		f.restart()
		f.after(catchUpEvery)
		f.wantShipped("team/p before.test", "team/p meanwhile.test", "team/unseen brief.test")
	}
}

func TestWhatCouldNotBeWrittenIsShippedAfterARestart(t *testing.T) {
	f := newFixture(t, "p")
	check(t, f.logs["p"].Write(refused("a.test")))
	reader, broken := io.Pipe()
	reader.Close()
	f.reporter.out.Reset(broken)
	if err := f.run(t.Context()); err == nil {
		t.Fatal("a broken standard output was no error")
	}
	f.restart()
	f.after(0)
	f.wantShipped("team/p a.test")
}

func TestALostBinaryIsInstalledAgain(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(dir+"/source", []byte("#!/bin/sh\necho [{}]\n"), 0o644))
	source, err := os.Open(dir + "/source")
	check(t, err)
	defer source.Close()
	r := reconciler{Config: Config{BinDir: dir, Runtime: source}}
	pods := []podsync.Pod{{UID: "p"}}
	if _, err := r.sync(t.Context(), pods); err == nil {
		t.Error("it synced without a runtime")
	}
	if statuses, err := r.sync(t.Context(), pods); len(statuses) != 1 {
		t.Errorf("the retry got %v: %v", statuses, err)
	}
}
