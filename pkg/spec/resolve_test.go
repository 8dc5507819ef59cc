package spec_test

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

var testHost = spec.Host{
	Home: "/home/me", Memory: 8 * spec.GiB, CPUs: 4, ResolvConf: "/state/resolv.conf",
	Addrs:  []netip.Addr{netip.MustParseAddr("192.0.2.2")},
	Cgroup: spec.Cgroup{Memory: true, CPU: true, Pids: true, Swap: true, Advice: "the advice"},
}

// given is a set of sources, with each list written as key=value words.
type given struct {
	config, policy          string
	env, flags, annotations string
	door                    spec.Door
}

func (g given) resolve() (spec.Policy, error) {
	src := spec.Sources{
		Dir: "/work", Environ: strings.Fields(g.env), Annotations: map[string]string{}, Registries: testRegistries,
	}
	config, err := spec.ParseFile("/etc/aisb/config.toml", []byte(g.config))
	if err != nil {
		return spec.Policy{}, err
	}
	src.Config = []*spec.File{config}
	if src.Policy, err = spec.ParseFile("/p/policy.toml", []byte(g.policy)); err != nil {
		return spec.Policy{}, err
	}
	for word := range strings.FieldsSeq(g.flags) {
		name, value, _ := strings.Cut(word, "=")
		src.Flags = append(src.Flags, spec.Flag{Name: name, Value: value})
	}
	for word := range strings.FieldsSeq(g.annotations) {
		name, value, _ := strings.Cut(word, "=")
		src.Annotations["aisb."+name] = value
	}
	if g.door == "" {
		g.door = spec.DoorSandbox
	}
	p, _, err := spec.Resolve(g.door, src, testHost)
	return p, err
}

func (g given) must(t *testing.T) spec.Policy {
	t.Helper()
	p, err := g.resolve()
	if err != nil {
		t.Fatalf("%+v: %v", g, err)
	}
	return p
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestStrongestSourceWinsAndListsAddUp(t *testing.T) {
	g := given{config: "pids = 100\nallow = 'a.test'\n[profile.p]\npids = 200\nallow = ['b.test']"}
	wantEqual(t, "config", g.must(t).Limits.Pids, 100)
	g.flags = "profile=p"
	wantEqual(t, "profile", g.must(t).Limits.Pids, 200)
	g.policy = "pids = 300\nallow = ['c.test, a.test']"
	wantEqual(t, "file", g.must(t).Limits.Pids, 300)
	g.env = "AISB_PIDS=400 AISB_ALLOW=d.test"
	wantEqual(t, "variable", g.must(t).Limits.Pids, 400)
	g.flags += " pids=500 allow=e.test"
	wantEqual(t, "flag", g.must(t).Limits.Pids, 500)
	wantEqual(t, "rules", g.must(t).Network().String(), "net allow, allow a.test b.test c.test d.test e.test")
}

func TestModes(t *testing.T) {
	for g, want := range map[given]string{
		{}:                      "net deny",
		{flags: "deny=a.test"}:  "net deny, deny a.test",
		{flags: "host-port=80"}: "net allow",
		{config: "allow='a.test'", flags: "net=none"}:       "net none",
		{config: "allow='a.test'", annotations: "net=deny"}: "net deny",
		{config: "net='full'", annotations: "allow=a.test"}: "net allow, allow a.test",
	} {
		wantEqual(t, fmt.Sprintf("%+v", g), g.must(t).Network().String(), want)
	}
}

func TestValues(t *testing.T) {
	p := given{
		policy: "\ufefftmp_size = '64MiB'\r\nmount = ['data:rw', '~/a,b:/in']\r\nNo-Tools = true\r\n",
		flags:  "memory=64MB timeout=1.5 cpus=0.5 mount=x:/y:ro tool=sdk env=A,B_1",
	}.must(t)
	wantEqual(t, "limits", p.Limits, spec.Limits{
		Memory: 64 * spec.MiB, TmpSize: 64 * spec.MiB, CPUs: 0.5, Timeout: spec.Duration(1500 * time.Millisecond),
	})
	wantEqual(t, "mounts", p.Mounts, []spec.Mount{
		{Source: "/p/data", Destination: "/p/data", Writable: true},
		{Source: "/home/me/a,b", Destination: "/in"},
		{Source: "/work/x", Destination: "/y"},
	})
	wantEqual(t, "tools", p.Tools, []string{"/work/sdk"})
	wantEqual(t, "env", p.Env, []string{"A", "B_1"})
	wantEqual(t, "no-tools", p.NoTools, true)
}

func TestMistakes(t *testing.T) {
	for g, want := range map[given]string{
		{flags: "net=allow"}:                            "is empty",
		{flags: "deny="}:                                "is empty",
		{flags: "dney=a.test"}:                          "did you mean --deny",
		{flags: "net=alow"}:                             `did you mean "allow"`,
		{flags: "net=none allow=a.test"}:                "would do nothing",
		{flags: "net=full deny=a.test"}:                 "nothing would enforce",
		{flags: "net=none host-port=80"}:                "needs the gate",
		{flags: "memory=64"}:                            "counts bytes",
		{flags: "memory=lots"}:                          "not a size",
		{flags: "cpus=NaN"}:                             "not a number of CPUs",
		{flags: "timeout=0"}:                            "not a length of time",
		{flags: "host-port=65536"}:                      "not a port",
		{flags: "synthetic-range=10.0.0.1/8"}:           "not an IPv4 range",
		{flags: "synthetic-range=fd00::/16"}:            "not an IPv4 range",
		{flags: "synthetic-range=10.0.0.0/25"}:          "not an IPv4 range",
		{flags: "synthetic-range=127.1.0.0/16"}:         "the loopback",
		{flags: "synthetic-range=198.18.0.0/15"}:        "name server",
		{flags: "mount=a:relative"}:                     "not a mount",
		{flags: "profile=nope"}:                         "no profile",
		{env: "AISB_ALOW=a.test"}:                       "did you mean AISB_ALLOW",
		{policy: "memroy = '1g'"}:                       "did you mean memory",
		{policy: "\nallow = [a.test]"}:                  "policy.toml:2:",
		{policy: "memory = ['1g']"}:                     "not a list",
		{policy: "version = 2"}:                         "version 2",
		{policy: "selectable = true"}:                   "[profile.NAME]",
		{policy: "tmp-size='1g'\ntmp_size='2g'"}:        "twice",
		{policy: "\xff\xfea\x00"}:                       "UTF-8",
		{policy: strings.Repeat("#", 1<<20+1)}:          "limit",
		{config: "[profile.unused]\npids = 'many'"}:     "profile.unused.pids",
		{policy: "mount = '/data'", door: spec.DoorRun}: "only the sandbox command",
	} {
		_, err := g.resolve()
		wantError(t, err, want)
	}
	// The host's configuration serves every door.
	wantEqual(t, "mounts", given{config: "mount = '/data'", door: spec.DoorRun}.must(t).Mounts, nil)
}

func TestErrorsNeverRepeatAValue(t *testing.T) {
	for _, g := range []given{
		{flags: "env=TOKEN=hunter2"}, {flags: "env=sk-hunter2"}, {policy: "env = ['TOKEN=hunter2']"},
	} {
		if _, err := g.resolve(); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v", g, err)
		}
	}
}

func TestTenant(t *testing.T) {
	const profiles = "[profile.open]\nselectable = true\n[profile.root]\ninsecure-keep-root = true"
	for _, c := range []struct{ config, flags, refused, reason, admitted string }{
		{"", "", "net=full", "fully", "net=none"},
		{"net='none'", "", "net=deny", "only tighten", "net=none"},
		{"net='deny'", "", "allow=a.test", "would do nothing", "deny=a.test"},
		{"", "", "allow=192.0.2.2:22", "192.0.2.2", "allow=192.0.2.3:22"},
		{"", "", "allow=10.0.0.0/8", "/16", "allow=10.0.0.0/16"},
		{"ceiling='.a.test'", "", "allow=b.test", "ceiling", "allow=x.a.test"},
		{"ceiling=[]", "", "allow=a.test", "empty", "deny=a.test"},
		{"", "", "memory=5g", "4g", "memory=4g"},
		{"memory='1g'", "", "tmp-size=513m", "512m", "tmp-size=512m memory=600m"},
		{"memory='7g'", "", "tmp-size=4g", "3584m", "tmp-size=3g"},
		{"pids=100", "", "pids=101", "100", "pids=99"},
		{"timeout=60", "", "timeout=61", "1m0s", "timeout=59"},
		{profiles, "", "profile=root", "selectable", "profile=open"},
		{profiles, "profile=root", "profile=open", "fixed", "profile=root"},
	} {
		_, err := given{config: c.config, flags: c.flags, annotations: c.refused}.resolve()
		wantError(t, err, c.reason)
		given{config: c.config, flags: c.flags, annotations: c.admitted}.must(t)
	}
}

func TestACallerCanFixTheDefaultProfile(t *testing.T) {
	g := given{
		config: "profile = 'strict'", policy: "[profile.strict]\npids = 100\n[profile.open]\nselectable = true",
		annotations: "profile=open",
	}
	wantEqual(t, "in place of a default", g.must(t).Profile, "open")
	g.flags = "profile=strict"
	_, err := g.resolve()
	wantError(t, err, "fixed")
}

func TestAnEmptyAnnotationKeepsTheDefaultProfile(t *testing.T) {
	g := given{config: "profile = 'strict'", policy: "[profile.strict]\npids = 100", annotations: "profile="}
	wantEqual(t, "the limit", g.must(t).Limits.Pids, 100)
	g.annotations, g.flags = "", "profile="
	wantEqual(t, "the caller's choice", g.must(t).Profile, "")
}

// Whatever a tenant writes, the policy has no hatch, path or limit that the host did not give.
func TestAnnotationsNeverLoosen(t *testing.T) {
	values := rapid.SampledFrom([]string{
		"true", "full", "allow", "host", "/etc", "80", "9000", "16m", "64g", "a.test", "HOME", "",
	})
	rapid.Check(t, func(t *rapid.T) {
		g := given{config: "memory='1g'\npids=100\ntimeout=100\ncpus=1\ntmp-size='1g'"}
		for _, key := range rapid.SliceOfN(rapid.SampledFrom(spec.Keys()), 1, 2).Draw(t, "keys") {
			g.annotations += " " + key.Name + "=" + values.Draw(t, "value")
		}
		p, err := g.resolve()
		if err != nil {
			return
		}
		l := p.Limits
		if p.Mode() == spec.NetFull || p.KeepRoot || p.AllowUnenforced || p.HostUplink || p.Ceiling != nil ||
			len(p.Mounts)+len(p.Tools)+len(p.Env)+len(p.HostPorts) > 0 ||
			l.Memory > spec.GiB || l.TmpSize > spec.GiB || l.Pids > 100 || l.CPUs > 1 ||
			l.Timeout > spec.Duration(100*time.Second) {
			t.Fatalf("%s gave %+v", g.annotations, p)
		}
	})
}

func TestSizesRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := spec.Size(rapid.Int64Range(1, 1<<20).Draw(t, "n")) << rapid.IntRange(0, 30).Draw(t, "shift")
		if got, err := spec.ParseSize(size.String()); got != size {
			t.Fatalf("%d is written %s and read as %d, %v", size, size, got, err)
		}
	})
}
