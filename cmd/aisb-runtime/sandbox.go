package main

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/agent"
	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/stdio"
	"github.com/aisb-runtime/aisb-runtime/internal/workspace"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func sandboxCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sandbox [flags] [--] [COMMAND...]",
		Short: "Run a command, or a shell, in a sandbox around this directory",
		Long: "Run a command, or a shell, with this directory as the only host path that it can write.\n\n" +
			"The exit status is the command's own, or 128 plus its signal; 124 after a timeout,\n" +
			"125 if the sandbox could not start, 126 if the command is not executable, 127 if not found.",
		Example: "  aisb-runtime sandbox --allow example.com --memory 2g -- make test\n" +
			"  aisb-runtime sandbox pi\n" +
			"  aisb-runtime sandbox --host-port 11434 --env MODEL_TOKEN",
	}
	cmd.Flags().SetInterspersed(false)
	flags := addPolicyFlags(cmd, spec.DoorSandbox)
	name := cmd.Flags().String("name", "", "the sandbox's `ID` (default: a random one)")
	cmd.RunE = func(cmd *cobra.Command, command []string) error {
		go host.WarmCgroups()
		if cmd.ArgsLenAtDash() != 0 {
			flags.implyAgent(command)
		}
		r, err := g.sandboxRequest(cmp.Or(*name, randomID()), flags, command)
		if err != nil {
			return err
		}
		defer r.Leave()
		if name := agent.Named(command); name != "" && r.Policy.Agent == "" {
			logrus.Infof("%s follows --, so it gets no agent's defaults\nhint: for those, run: aisb-runtime sandbox %[1]s", name)
		}
		return g.runToEnd(r, container.IO{}, false)
	}
	return cmd
}

// implyAgent lets a command's name stand for --agent. It comes before the real
// flags, so that only they can override it.
func (p *policyFlags) implyAgent(command []string) {
	if name := agent.Named(command); name != "" {
		p.given = slices.Insert(p.given, 0, spec.Flag{Name: "agent", Value: name})
	}
}

func randomID() string { return strings.ToLower(rand.Text()[:12]) }

// sandboxRequest lays out a sandbox around the working directory.
func (g *globals) sandboxRequest(id string, flags *policyFlags, command []string) (container.Request, error) {
	r, err := g.request(spec.DoorSandbox, flags, nil)
	if err != nil {
		return r, err
	}
	w, err := workspace.Plan(workspace.Request{
		Policy: r.Policy, Host: r.Host, Command: command,
		Rootfs: g.store().Rootfs(id), StateRoot: g.root, PolicyFile: g.policy,
	})
	if err != nil {
		return r, err
	}
	warn(w.Warnings)
	r.ID, r.Spec, r.Bundle, r.Furnish = id, spec.Sandbox(w.Layout, r.Policy), w.Layout.Dir, w.Furnish
	r.Begin, r.Leave = w.Begin, w.Leave

	umask := unix.Umask(0)
	unix.Umask(umask)
	r.Spec.Process.Terminal, r.Spec.Process.User.Umask = stdio.Interactive(), new(uint32(umask))
	return r, nil
}
