package spec

import (
	"slices"
	"strings"
	"testing"

	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"pgregory.net/rapid"
)

// allows runs a profile the slow and obvious way. In the profiles drawn below,
// all the rules for one call have one action, so their order does not matter.
func allows(p *specs.LinuxSeccomp, name string, args [2]uint64) bool {
	for _, call := range p.Syscalls {
		if !slices.Contains(call.Names, name) {
			continue
		}
		for _, rule := range alternatives(call) {
			if !slices.ContainsFunc(rule.Args, func(a specs.LinuxSeccompArg) bool { return !holds(a, args[a.Index]) }) {
				return rule.Action == specs.ActAllow
			}
		}
	}
	return p.DefaultAction == specs.ActAllow
}

func TestReducedProfileAllowsOnlyWhatBothDo(t *testing.T) {
	ours, err := ownSeccomp()
	if err != nil {
		t.Fatal(err)
	}
	names := rapid.SampledFrom([]string{"read", "socket", "clone", "personality", "mount"})
	numbers := rapid.SampledFrom([]uint64{0, 1, 2, 8, 16, 40, 0x10000000})
	ops := rapid.SampledFrom([]specs.LinuxSeccompOperator{
		specs.OpEqualTo, specs.OpNotEqual, specs.OpLessThan, specs.OpGreaterEqual, specs.OpMaskedEqual,
	})
	rapid.Check(t, func(t *rapid.T) {
		actions := rapid.Permutation([]specs.LinuxSeccompAction{specs.ActAllow, specs.ActErrno}).Draw(t, "actions")
		theirs := &specs.LinuxSeccomp{DefaultAction: actions[0]}
		for range rapid.IntRange(1, 4).Draw(t, "rules") {
			call := specs.LinuxSyscall{Names: []string{names.Draw(t, "name")}, Action: actions[1]}
			for range rapid.IntRange(0, 2).Draw(t, "conditions") {
				call.Args = append(call.Args, specs.LinuxSeccompArg{
					Index: rapid.UintMax(1).Draw(t, "index"), Op: ops.Draw(t, "op"),
					Value: numbers.Draw(t, "value"), ValueTwo: numbers.Draw(t, "second"),
				})
			}
			theirs.Syscalls = append(theirs.Syscalls, call)
		}
		both, err := reduceSeccomp(ours, theirs)
		if err != nil {
			return // a refusal allows nothing
		}
		for range 30 {
			name, args := names.Draw(t, "call"), [2]uint64{numbers.Draw(t, "a"), numbers.Draw(t, "b")}
			got, want := allows(both, name, args), allows(ours, name, args) && allows(theirs, name, args)
			// Only against clone's mask can two conditions fail to merge.
			if got && !want || !got && want && name != "clone" {
				t.Fatalf("%s%v: allowed is %v, want %v", name, args, got, want)
			}
		}
	})
}

func TestDockersProfileReducesToOurs(t *testing.T) {
	docker, err := seccomp.GetDefaultProfile(&specs.Spec{Process: &specs.Process{
		Capabilities: &specs.LinuxCapabilities{Bounding: Capabilities()},
	}})
	if err != nil {
		t.Fatal(err)
	}
	ours, err := ownSeccomp()
	if err != nil {
		t.Fatal(err)
	}
	both, err := reduceSeccomp(ours, docker)
	if err != nil {
		t.Fatal(err)
	}
	const inet, packet, newUser = 2, 17, 0x10000000
	for _, c := range []struct {
		name         string
		arg          uint64
		docker, both bool
	}{
		{"read", 0, true, true},
		{"socket", inet, true, true},
		{"socket", packet, true, false},
		{"clone", 0, true, true},
		{"clone", newUser, false, false},
		{"chroot", 0, true, false},
	} {
		args := [2]uint64{c.arg}
		if allows(docker, c.name, args) != c.docker || allows(both, c.name, args) != c.both {
			t.Errorf("%+v does not hold", c)
		}
	}
}

func TestActionsAreChecked(t *testing.T) {
	for _, c := range []struct {
		action specs.LinuxSeccompAction
		errno  *uint
		want   string
	}{
		{specs.ActAllow, nil, ""},
		{specs.ActErrno, new(uint(38)), ""},
		{specs.ActTrace, new(uint(65535)), ""},
		{specs.ActAllow, new(uint(1)), "takes no"},
		{specs.ActLog, new(uint(0)), "takes no"},
		{specs.ActKillProcess, new(uint(1)), "takes no"},
		{specs.ActErrno, new(uint(65536)), "does not fit"},
		{"SCMP_ACT_DENY", nil, "not an action"},
	} {
		for _, profile := range []specs.LinuxSeccomp{
			{DefaultAction: c.action, DefaultErrnoRet: c.errno},
			// Our own profile denies mount, so the rule would not reach libcontainer.
			{DefaultAction: specs.ActErrno, Syscalls: []specs.LinuxSyscall{
				{Names: []string{"mount"}, Action: c.action, ErrnoRet: c.errno},
			}},
		} {
			err := checkSeccomp(&specs.Spec{Linux: &specs.Linux{Seccomp: &profile}}, Policy{}, Host{})
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("%+v: got %v, want %q", profile, err, c.want)
			}
		}
	}
}
