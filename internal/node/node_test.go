package node

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/aisb-runtime/aisb-runtime/internal/podsync"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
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
}

func newFixture(t *testing.T, names ...string) *fixture {
	f := &fixture{t: t, now: time.Now(), logs: map[string]*gatelog.Writer{}}
	log, m := slog.New(slog.DiscardHandler), newMetrics()
	f.reporter = newReporter(Config{Log: log, Decisions: &f.out}, newEventQueue(log, m), m, func(string) {})
	pods := map[string]pod{}
	for _, name := range names {
		file, err := os.OpenFile(filepath.Join(t.TempDir(), "log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		check(t, err)
		t.Cleanup(func() { file.Close() })
		f.logs[name] = gatelog.NewWriter(file)
		pods[name] = pod{object{"Pod", "team", name, name}, map[string]string{"aisb.allow": "a.test"}}
		f.update(pods, []podsync.Status{{UID: name, Running: true, Log: file.Name()}})
	}
	return f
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
		read := func() bool {
			more, err := p.read(path, buffer, func(e gatelog.Entry) { shipped = append(shipped, e.Host) })
			check(t, err)
			return more
		}
		r.Repeat(map[string]func(*rapid.T){
			"write": func(*rapid.T) {
				written = append(written, fmt.Sprint("n", len(written)))
				check(t, w.Write(refused(written[len(written)-1])))
			},
			"read":  func(*rapid.T) { read() },
			"empty": func(*rapid.T) { w.Empty(p.Offset); read() },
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
	f.after(followFor)
	if !strings.Contains(f.out.String(), "last.test") || len(f.tracked) > 0 {
		t.Errorf("%d pods are still followed, and this was shipped: %s", len(f.tracked), &f.out)
	}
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
