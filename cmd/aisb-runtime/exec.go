package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/container/stdio"
	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// maxEnviron is what the kernel lets a program start with, by default.
const maxEnviron = 2 * spec.MiB

type execFlags struct {
	processFlags
	file, cwd, user, label, apparmor string
	timeout, environ                 string
	env, caps, cgroups               []string
	groups                           []uint
	tty, ignorePaused                bool
}

func execCommand(g *globals) *cobra.Command {
	f := &execFlags{}
	cmd := &cobra.Command{
		Use:     "exec [flags] ID COMMAND...",
		Short:   "Run a further command in a container, under the same policy",
		Example: "  aisb-runtime exec --tty task1 sh",
		Args:    arguments(1, -1),
		RunE:    g.onContainer(f.run),
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	f.register(cmd)
	flags.BoolVarP(&f.io.Detach, "detach", "d", false, "return once the command has started; it keeps our pipes open")
	flags.BoolVarP(&f.tty, "tty", "t", false, "give the command a terminal")
	flags.StringVarP(&f.file, "process", "p", "", "read the whole process from a JSON `FILE`")
	flags.StringVar(&f.timeout, "timeout", "", "end the command and what it started after `TIME`, with status 124")
	flags.StringVar(&f.cwd, "cwd", "", "the working `DIR` inside, which may be relative to the container's")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "set `NAME=VALUE`, or pass the caller's NAME")
	flags.StringVar(&f.environ, "environ", "", "set the variables in `FILE`, as env -0 prints them, unseen by ps")
	flags.StringVarP(&f.user, "user", "u", "", "run as `USER[:GROUP]`, each a name or a number")
	flags.UintSliceVarP(&f.groups, "additional-gids", "g", nil, "add a group, by `GID`")
	flags.StringArrayVarP(&f.caps, "cap", "c", nil, "refused: no `CAPABILITY` can be added")
	flags.Bool("no-new-privs", true, "always on")
	flags.StringVar(&f.label, "process-label", "", "the SELinux `LABEL`")
	flags.StringVar(&f.apparmor, "apparmor", "", "the AppArmor `PROFILE`")
	flags.StringArrayVar(&f.cgroups, "cgroup", nil, "run in an existing sub-cgroup, `[CONTROLLER,...:]PATH`")
	flags.BoolVar(&f.ignorePaused, "ignore-paused", false, "allow it in a paused container")
	return cmd
}

func (f *execFlags) run(c *launch.Container, command []string) error {
	e := launch.Exec{Cgroups: f.subCgroups(), IgnorePaused: f.ignorePaused}
	var err error
	if e.IO, err = f.resolve(); err != nil {
		return err
	}
	if c.Plan().Door == spec.DoorSandbox {
		command, e.IO.Files = stdio.Substitutions(command, e.IO.Files)
	}
	if e.Process, err = f.process(c, command); err != nil {
		return err
	}
	if f.timeout != "" {
		timeout, err := spec.ParseDuration(f.timeout)
		if err != nil {
			return fmt.Errorf("--timeout: %w", err)
		}
		e.Timeout = time.Duration(timeout)
	}
	result, err := c.Exec(e)
	if err != nil {
		return err
	}
	if result.ContainerTimedOut {
		logrus.Infof("the timeout of %s ended the sandbox, and the command with it", c.Plan().Limits.Timeout)
	} else if result.Outcome.TimedOut {
		logrus.Infof("the timeout of %s ended the command", e.Timeout)
	}
	if result.Outcome.OutOfMemory > 0 {
		logrus.Infof("the memory limit of %s killed a process while the command ran\n"+
			"hint: start the container with a higher --memory", c.Plan().Limits.Memory)
	}
	return endAs(c, result)
}

// process returns what was asked for: a file, or the flags over the container's own.
func (f *execFlags) process(c *launch.Container, command []string) (*specs.Process, error) {
	p := *c.Plan().Spec.Process
	if len(f.caps) > 0 {
		return nil, fmt.Errorf("an added capability is refused: %s\nhint: drop --cap", strings.Join(f.caps, ", "))
	}
	if f.file != "" {
		var read specs.Process
		err := readDocument(f.file, &read)
		if read.Capabilities == nil {
			read.Capabilities = p.Capabilities
		}
		return &read, err
	}
	if len(command) > 0 && command[0] == "--" {
		command = command[1:]
	}
	if len(command) == 0 {
		return nil, errors.New("exec needs a command\nhint: aisb-runtime exec ID COMMAND [ARG...]")
	}
	p.Args, p.Terminal = command, f.tty
	if path.IsAbs(f.cwd) {
		p.Cwd = f.cwd
	} else if f.cwd != "" {
		p.Cwd = path.Join(p.Cwd, f.cwd)
	}
	if f.user != "" {
		if err := c.SetUser(&p, f.user); err != nil {
			return nil, err
		}
	}
	p.SelinuxLabel, p.ApparmorProfile = cmp.Or(f.label, p.SelinuxLabel), cmp.Or(f.apparmor, p.ApparmorProfile)
	env, err := f.variables()
	if err != nil {
		return nil, err
	}
	p.Env = spec.SetEnv(p.Env, env...)
	for _, gid := range f.groups {
		p.User.AdditionalGids = append(slices.Clip(p.User.AdditionalGids), uint32(gid))
	}
	return &p, nil
}

// variables returns those of --environ, and then those of --env.
func (f *execFlags) variables() (env []string, err error) {
	if f.environ != "" {
		if env, err = readEnviron(f.environ); err != nil {
			return nil, fmt.Errorf("--environ: %w", err)
		}
	}
	for _, entry := range f.env {
		if !strings.Contains(entry, "=") {
			value, set := os.LookupEnv(entry)
			if !set {
				return nil, fmt.Errorf("--env %s: that variable is not set here", entry)
			}
			entry += "=" + value
		}
		env = append(env, entry)
	}
	return env, nil
}

// readEnviron reads variables in the form of /proc/PID/environ, the only one in which any value fits.
func readEnviron(path string) ([]string, error) {
	data, err := files.ReadAtMost(path, int64(maxEnviron))
	if err != nil {
		return nil, err
	}
	if spec.Size(len(data)) > maxEnviron {
		return nil, fmt.Errorf("%s is larger than the limit of %s", path, maxEnviron)
	}
	var env []string
	for rest := string(data); rest != ""; {
		entry, after, ended := strings.Cut(rest, "\x00")
		if !ended || strings.Index(entry, "=") < 1 {
			return nil, fmt.Errorf("%s: entry %d is not NAME=VALUE followed by a zero byte\n"+
				"hint: write the file with env -0, or printf 'NAME=%%s\\0' VALUE", path, len(env)+1)
		}
		env, rest = append(env, entry), after
	}
	return env, nil
}

func (f *execFlags) subCgroups() map[string]string {
	paths := map[string]string{}
	for _, entry := range f.cgroups {
		controllers, path, named := strings.Cut(entry, ":")
		if !named {
			controllers, path = "", entry
		}
		for controller := range strings.SplitSeq(controllers, ",") {
			paths[controller] = path
		}
	}
	return paths
}
