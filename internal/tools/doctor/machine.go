package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/opencontainers/runc/libcontainer/seccomp"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/view"
	"github.com/aisb-runtime/aisb-runtime/internal/tools/install"
	"github.com/aisb-runtime/aisb-runtime/internal/tools/probe"
)

// fromError splits one of our errors into its cause and its hint.
func fromError(name string, status Status, err error, otherwise string) Finding {
	detail, fix, _ := strings.Cut(err.Error(), "\nhint: ")
	return Finding{name, status, detail, cmp.Or(strings.ReplaceAll(fix, "\nhint: ", "; "), otherwise)}
}

func kernel() Finding {
	var name unix.Utsname
	_ = unix.Uname(&name) // it cannot fail
	release := unix.ByteSliceToString(name.Release[:])
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor) // what does not parse counts as old
	switch version := 100*major + minor; {
	case version < 512:
		return Finding{
			"kernel", Failure, "Linux " + release + " has no recursive read-only mounts",
			"upgrade to Linux 5.19 or newer",
		}
	case version < 519:
		return Finding{
			"kernel", Warning, "Linux " + release + " is too old for root's --review, and before 5.17 for engines",
			"upgrade to Linux 5.19 or newer",
		}
	}
	return Finding{"kernel", OK, "Linux " + release, ""}
}

// namespaces tries what a start does, in namespaces that end with the attempt.
func namespaces() []Finding {
	if err := probe.Isolated("mount", os.TempDir()); err != nil {
		fix := cmp.Or(host.UsernsAdvice(),
			"in a container, run it with --privileged; otherwise the kernel needs CONFIG_USER_NS and CONFIG_NET_NS")
		return []Finding{
			{"user namespaces", Failure, err.Error(), fix},
			{"nftables", Warning, "not tried", "mend user namespaces first"},
		}
	}
	found := []Finding{
		{"user namespaces", OK, "one was made, and could mount", ""},
		{"nftables", OK, "a fence was raised, with its veth", ""},
	}
	if err := probe.Isolated("raise-fence"); err != nil {
		found[1] = fromError("nftables", Failure, err, "load the modules: sudo modprobe -a nf_tables nft_tproxy veth")
	}
	return found
}

func seccompFilters() Finding {
	if !seccomp.Enabled {
		return Finding{"seccomp", Failure, "this binary was built without it", "build it with make install"}
	}
	if err := probe.Try("load-filter"); err != nil {
		return fromError("seccomp", Failure, err, "the kernel needs CONFIG_SECCOMP_FILTER")
	}
	return Finding{"seccomp", OK, "a filter was loaded, and held", ""}
}

func cgroups() Finding {
	facts, err := launch.Cgroup()
	if err != nil {
		return fromError("cgroups", Failure, err, "mount the cgroup file system at /sys/fs/cgroup")
	}
	var lost []string
	for i, usable := range []bool{facts.Memory, !facts.Memory || facts.Swap || !facts.HasSwap, facts.CPU, facts.Pids} {
		if !usable {
			lost = append(lost, []string{"memory", "swap", "CPU", "processes"}[i])
		}
	}
	if len(lost) > 0 {
		return Finding{"cgroups", Warning, "there can be no limit on " + strings.Join(lost, ", "), facts.Advice}
	}
	return Finding{"cgroups", OK, "memory, CPU and processes can be limited", ""}
}

func subordinates() Finding {
	const name = "subordinate ids"
	if _, err := host.Subordinates(); err != nil {
		return fromError(name, Warning, fmt.Errorf("an image can have only one user: %w", err), "")
	}
	return Finding{name, OK, "an image can have its own users", ""}
}

func fuse() Finding {
	if !view.IsAvailable() {
		return Finding{
			"fuse", Warning, "/dev/fuse cannot be opened, so a sandbox's commits reach the host only when it ends",
			"install fuse3, and run modprobe fuse",
		}
	}
	return Finding{"fuse", OK, "a sandbox and the host can share a repository", ""}
}

func configuration() Finding {
	config, err := host.ReadConfig()
	if err != nil {
		return fromError("configuration", Failure, err, "correct the file, or move it away")
	}
	var paths []string
	for _, f := range config {
		paths = append(paths, f.Path)
	}
	return Finding{"configuration", OK, cmp.Or(strings.Join(paths, ", "), "none, so the defaults apply"), ""}
}

func data() Finding {
	const fix, little = "make room there, or set XDG_DATA_HOME to another directory", 64 << 20
	dir := host.DataDir()
	for !files.Exists(dir) && dir != "/" {
		dir = filepath.Dir(dir)
	}
	var fs unix.Statfs_t
	err := unix.Access(dir, unix.W_OK)
	if err == nil {
		err = unix.Statfs(dir, &fs)
	}
	if err != nil {
		return Finding{
			"data", Failure, fmt.Sprintf("cannot write in %s: %v", dir, err),
			"set XDG_DATA_HOME to a directory of your own",
		}
	}
	if fs.Bavail*uint64(fs.Bsize) < little {
		return Finding{"data", Warning, "the disk of " + dir + " is nearly full", fix}
	}
	return Finding{"data", OK, host.DataDir(), ""}
}

// engines checks those that are installed.
func engines() (found []Finding) {
	self, _ := os.Executable() // without it, none is registered
	for _, engine := range []string{"docker", "podman", "containerd"} {
		if _, err := exec.LookPath(engine); err != nil {
			continue
		}
		fix := "to use it there: sudo aisb-runtime install " + engine
		if engine == "podman" {
			fix = strings.Replace(fix, "sudo ", "", 1)
		}
		switch r, err := install.Run(install.Options{Engine: engine, Binary: self, DryRun: true}); {
		case err != nil:
			found = append(found, fromError(engine, Warning, err, fix))
		case r.Changed:
			found = append(found, Finding{
				engine, Warning, r.Config + ` does not have this binary as the runtime "aisb"`, fix,
			})
		default:
			found = append(found, Finding{engine, OK, "registered in " + r.Config, ""})
			switch engine {
			case "docker":
				found = append(found, fromError("docker-build", Warning, errors.New(install.UngatedBuilds), ""))
			case "podman":
				if err := install.CheckPodmanPolicy(); err != nil {
					found = append(found, fromError("podman-policy", Warning, err, ""))
				}
			}
		}
	}
	return found
}
