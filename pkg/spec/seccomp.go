package spec

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// socketFamilies are those that the fence governs or that stay inside the
// network namespace: AF_UNIX, AF_INET, AF_INET6 and AF_NETLINK.
var socketFamilies = []uint64{1, 2, 10, 16}

// ownSeccomp is Docker's profile for a process without capabilities, less the
// other socket families. It is for the native architecture alone: compiling
// three takes as long as the rest of a start, and on 32-bit x86 socketcall
// hides the family from the filter.
func ownSeccomp() (*specs.LinuxSeccomp, error) {
	unprivileged := &specs.Process{Capabilities: &specs.LinuxCapabilities{}}
	profile, err := seccomp.GetDefaultProfile(&specs.Spec{Process: unprivileged})
	if err != nil {
		return nil, fmt.Errorf("build the seccomp profile: %w", err)
	}
	profile.Architectures = profile.Architectures[:min(1, len(profile.Architectures))]
	profile.Syscalls = slices.DeleteFunc(profile.Syscalls, func(call specs.LinuxSyscall) bool {
		return slices.Contains(call.Names, "socket")
	})
	for _, family := range socketFamilies {
		profile.Syscalls = append(profile.Syscalls, specs.LinuxSyscall{
			Names: []string{"socket"}, Action: specs.ActAllow,
			Args: []specs.LinuxSeccompArg{{Index: 0, Op: specs.OpEqualTo, Value: family}},
		})
	}
	return profile, nil
}

// forbidSetUID keeps the set-user-id bit off files. In a mount of the host's, such a
// file would lend the container's uid, which may be root's, to anyone who runs it.
func forbidSetUID(profile *specs.LinuxSeccomp) {
	const setUID, creates = unix.S_ISUID, unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY
	allowWithout := func(bits uint64, index uint, names ...string) specs.LinuxSyscall {
		return specs.LinuxSyscall{Names: names, Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{
			{Index: index, Op: specs.OpMaskedEqual, Value: bits},
		}}
	}
	// Left to an engine's default action, these could fail with ENOSYS, which names no cause.
	refuseWith := func(bits uint64, index uint, names ...string) specs.LinuxSyscall {
		return specs.LinuxSyscall{
			Names: names, Action: specs.ActErrno, ErrnoRet: new(uint(unix.EPERM)),
			Args: []specs.LinuxSeccompArg{{Index: index, Op: specs.OpMaskedEqual, Value: bits, ValueTwo: bits}},
		}
	}
	narrowed := []specs.LinuxSyscall{
		refuseWith(setUID, 1, "chmod", "fchmod"),
		refuseWith(setUID, 2, "fchmodat", "fchmodat2"),
		allowWithout(setUID, 1, "chmod", "fchmod", "creat", "mknod"),
		allowWithout(setUID, 2, "fchmodat", "fchmodat2", "mknodat", "open"),
		allowWithout(setUID, 3, "openat"),
		// A call that creates nothing may pass any mode.
		allowWithout(creates, 1, "open"),
		allowWithout(creates, 2, "openat"),
		// Its mode is behind a pointer. Callers fall back to openat.
		{Names: []string{"openat2"}, Action: specs.ActErrno, ErrnoRet: new(uint(unix.ENOSYS))},
	}
	isNarrowed := func(name string) bool {
		return slices.ContainsFunc(narrowed, func(c specs.LinuxSyscall) bool { return slices.Contains(c.Names, name) })
	}
	for i, call := range profile.Syscalls {
		profile.Syscalls[i].Names = slices.DeleteFunc(slices.Clone(call.Names), isNarrowed)
	}
	profile.Syscalls = append(profile.Syscalls, narrowed...)
}

// checkSeccomp holds a profile to the spec. It looks at every rule, since
// reduceSeccomp drops some before libcontainer could object to them.
func checkSeccomp(s *specs.Spec, _ Policy, _ Host) error {
	profile := valueOrZero(s.Linux.Seccomp)
	if profile.DefaultAction != "" {
		if err := checkAction(profile.DefaultAction, profile.DefaultErrnoRet, "defaultErrnoRet"); err != nil {
			return fmt.Errorf("the seccomp profile's defaultAction: %w", err)
		}
	}
	for _, call := range profile.Syscalls {
		if err := checkAction(call.Action, call.ErrnoRet, "errnoRet"); err != nil {
			return fmt.Errorf("the seccomp rule for %s: %w", strings.Join(call.Names, ", "), err)
		}
	}
	return nil
}

// checkAction checks an action, and the errno that the named field gives it.
func checkAction(action specs.LinuxSeccompAction, errno *uint, field string) error {
	switch action {
	case specs.ActErrno, specs.ActTrace:
		if errno != nil && *errno > math.MaxUint16 {
			return fmt.Errorf("%s %d does not fit in a filter's 16 bits\n"+
				"hint: give an errno, such as 1 for EPERM", field, *errno)
		}
	case specs.ActAllow, specs.ActLog, specs.ActNotify, specs.ActTrap,
		specs.ActKill, specs.ActKillThread, specs.ActKillProcess:
		if errno != nil {
			return fmt.Errorf("%s takes no %s\nhint: remove that, or use %s", action, field, specs.ActErrno)
		}
	default:
		return fmt.Errorf("%q is not an action\nhint: aisb-runtime features lists them", action)
	}
	return nil
}

// reduceSeccomp returns a profile that allows only what both theirs and ours do.
func reduceSeccomp(ours, theirs *specs.LinuxSeccomp) (*specs.LinuxSeccomp, error) {
	if theirs == nil || theirs.DefaultAction == "" && len(theirs.Syscalls) == 0 {
		return ours, nil
	}
	byName := map[string][]specs.LinuxSyscall{}
	for _, call := range theirs.Syscalls {
		for _, name := range call.Names {
			byName[name] = append(byName[name], alternatives(call)...)
		}
	}

	out := *theirs
	out.Architectures, out.Syscalls = ours.Architectures, nil
	if permits(theirs.DefaultAction) {
		out.DefaultAction, out.DefaultErrnoRet = ours.DefaultAction, ours.DefaultErrnoRet
	}
	var plain []string // most calls, which one rule can hold
	for _, our := range ours.Syscalls {
		if our.Action != specs.ActAllow {
			out.Syscalls = append(out.Syscalls, our)
			continue
		}
		for _, name := range our.Names {
			rules, err := withDefault(name, byName[name], theirs.DefaultAction)
			if err != nil {
				return nil, err
			}
			for _, their := range rules {
				args, possible := conjoin(our.Args, their.Args)
				switch {
				case !possible:
				case len(args) == 0 && their.Action == specs.ActAllow:
					plain = append(plain, name)
				default:
					their.Names, their.Args = []string{name}, args
					out.Syscalls = append(out.Syscalls, their)
				}
			}
		}
	}
	if len(plain) > 0 {
		out.Syscalls = append(out.Syscalls, specs.LinuxSyscall{Names: unique(plain), Action: specs.ActAllow})
	}
	return &out, nil
}

// permits reports whether a call may go ahead under an action: a tracer or a
// listener can let it.
func permits(action specs.LinuxSeccompAction) bool {
	return action == specs.ActAllow || action == specs.ActLog || action == specs.ActTrace || action == specs.ActNotify
}

// alternatives splits a rule that tests one argument twice, whose conditions
// libcontainer reads as "or".
func alternatives(call specs.LinuxSyscall) []specs.LinuxSyscall {
	indexes := map[uint]bool{}
	for _, arg := range call.Args {
		indexes[arg.Index] = true
	}
	if len(indexes) == len(call.Args) {
		return []specs.LinuxSyscall{call}
	}
	calls := make([]specs.LinuxSyscall, len(call.Args))
	for i := range calls {
		calls[i] = call
		calls[i].Args = call.Args[i : i+1]
	}
	return calls
}

// withDefault spells out what a permissive default action leaves to a call,
// since the reduced profile denies by default.
func withDefault(
	name string, rules []specs.LinuxSyscall, action specs.LinuxSeccompAction,
) ([]specs.LinuxSyscall, error) {
	if !permits(action) {
		return rules, nil
	}
	rules = slices.DeleteFunc(slices.Clone(rules), func(r specs.LinuxSyscall) bool { return r.Action == action })
	if len(rules) == 0 {
		return []specs.LinuxSyscall{{Action: action}}, nil
	}
	if slices.ContainsFunc(rules, func(r specs.LinuxSyscall) bool { return len(r.Args) == 0 }) {
		return rules, nil
	}
	rest := rules[0].Args[0]
	rest.Op = opposite(rest.Op)
	if len(rules) > 1 || len(rules[0].Args) > 1 || rest.Op == "" {
		return nil, fmt.Errorf(
			"the seccomp profile's conditions on %s cannot be combined with this runtime's profile\n"+
				"hint: write the profile as a list of what is allowed, with defaultAction SCMP_ACT_ERRNO", name)
	}
	return append(rules, specs.LinuxSyscall{Action: action, Args: []specs.LinuxSeccompArg{rest}}), nil
}

func opposite(op specs.LinuxSeccompOperator) specs.LinuxSeccompOperator {
	pairs := []specs.LinuxSeccompOperator{
		specs.OpEqualTo, specs.OpNotEqual, specs.OpLessThan, specs.OpGreaterEqual, specs.OpGreaterThan,
		specs.OpLessEqual,
	}
	if i := slices.Index(pairs, op); i >= 0 {
		return pairs[i^1]
	}
	return ""
}

// conjoin returns conditions that hold only where both lists do. A rule can
// test each argument once, so where two tests cannot be merged it gives up,
// which denies the call.
func conjoin(ours, theirs []specs.LinuxSeccompArg) ([]specs.LinuxSeccompArg, bool) {
	both := slices.Clone(ours)
	for _, their := range theirs {
		i := slices.IndexFunc(both, func(a specs.LinuxSeccompArg) bool { return a.Index == their.Index })
		if i < 0 {
			both = append(both, their)
			continue
		}
		switch our := &both[i]; {
		case our.Op == specs.OpEqualTo && holds(their, our.Value):
		case their.Op == specs.OpEqualTo && holds(*our, their.Value):
			*our = their
		case our.Op == specs.OpMaskedEqual && their.Op == specs.OpMaskedEqual &&
			(our.ValueTwo^their.ValueTwo)&our.Value&their.Value == 0:
			our.ValueTwo = our.ValueTwo&our.Value | their.ValueTwo&their.Value
			our.Value |= their.Value
		default:
			return nil, false
		}
	}
	return both, true
}

func holds(arg specs.LinuxSeccompArg, value uint64) bool {
	switch order := cmp.Compare(value, arg.Value); arg.Op {
	case specs.OpEqualTo:
		return order == 0
	case specs.OpNotEqual:
		return order != 0
	case specs.OpLessThan:
		return order < 0
	case specs.OpLessEqual:
		return order <= 0
	case specs.OpGreaterThan:
		return order > 0
	case specs.OpGreaterEqual:
		return order >= 0
	case specs.OpMaskedEqual:
		return value&arg.Value == arg.ValueTwo&arg.Value
	}
	return false
}
