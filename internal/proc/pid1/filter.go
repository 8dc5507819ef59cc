package pid1

import (
	"math"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
)

// Loosen returns profile with the two calls that lead into the nested user
// namespace allowed. The steps take them away before a command runs.
func Loosen(profile *specs.LinuxSeccomp) *specs.LinuxSeccomp {
	loose := *profile
	loose.Syscalls = append(slices.Clip(loose.Syscalls),
		specs.LinuxSyscall{Names: []string{"setns"}, Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{
			{Index: 1, Op: specs.OpEqualTo, Value: unix.CLONE_NEWUSER},
		}},
		specs.LinuxSyscall{Names: []string{"unshare"}, Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{
			{Index: 0, Op: specs.OpEqualTo, Value: unix.CLONE_NEWUSER},
		}},
	)
	return &loose
}

// finalFilter undoes Loosen but for setns, which PID 1 keeps for its children and enter.c forbids.
// It also keeps the set-id bits off files: the project is the caller's, so such a file would lend the
// caller's ids to anyone on the host who runs it. allowSetID says that this cannot happen.
// A chmod with the set-group-id bit is left to setgid.c.
func finalFilter(allowSetID bool) confine.Filter {
	has := func(index uint, bits uint64) confine.Arg { return confine.Arg{Index: index, Mask: bits, Value: bits} }
	deny := func(calls string, args ...confine.Arg) confine.Rule {
		return confine.Rule{Calls: strings.Fields(calls), Errno: unix.EPERM, Args: args}
	}
	rules := []confine.Rule{
		deny("unshare"),
		// Each exec inherits the limits of PID 1.
		deny("prlimit64", confine.Arg{Index: 0, Mask: math.MaxUint32, Value: 1}),
	}
	setID := []confine.Rule{
		deny("chmod fchmod", has(1, unix.S_ISUID)),
		deny("fchmodat fchmodat2", has(2, unix.S_ISUID)),
		// Its mode is behind a pointer. Callers fall back to openat.
		{Calls: []string{"openat2"}, Errno: unix.ENOSYS},
	}
	for _, bit := range []uint64{unix.S_ISUID, unix.S_ISGID} {
		setID = append(setID, deny("creat mknod", has(1, bit)), deny("mknodat", has(2, bit)))
		for _, creates := range []uint64{unix.O_CREAT, unix.O_TMPFILE} {
			setID = append(setID,
				deny("open", has(1, creates), has(2, bit)), deny("openat", has(2, creates), has(3, bit)))
		}
	}
	if !allowSetID {
		rules = append(rules, setID...)
	}
	return confine.Filter{Rules: rules}
}
