package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/container/stdio"
	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/agent"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/record"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/workspace"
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
			"  aisb-runtime sandbox --review pi\n" +
			"  aisb-runtime sandbox --temp --from ./task --image python:3 --record ./out -- pytest\n" +
			"  aisb-runtime sandbox --host-port 11434 --env MODEL_TOKEN",
	}
	cmd.Flags().SetInterspersed(false)
	flags := addPolicyFlags(cmd, spec.DoorSandbox)
	name := cmd.Flags().String("name", "", "the sandbox's `ID` (default: a random one)")
	detach := cmd.Flags().BoolP("detach", "d", false, "print the id and return; with no command, the sandbox waits for exec")
	cmd.RunE = func(cmd *cobra.Command, command []string) error {
		go host.WarmCgroups()
		if cmd.ArgsLenAtDash() != 0 {
			flags.implyAgent(command)
		}
		if *detach && len(command) == 0 {
			command = pid1.Idle()
		}
		r, err := g.sandboxRequest(workspace.Request{ID: cmp.Or(*name, randomID()), Named: *name != "", Command: command}, flags)
		if err != nil {
			return err
		}
		if name := agent.Named(command); name != "" && r.Policy.Agent == "" {
			logrus.Infof("%s follows --, so it gets no agent's defaults\nhint: for those, run: aisb-runtime sandbox %[1]s", name)
		}
		r.Spec.Process.Terminal = !*detach && stdio.Interactive()
		if err = g.runToEnd(r, container.IO{Detach: *detach}, false); err == nil {
			_, err = fmt.Println(r.ID)
			return err
		}
		r.Leave()
		return err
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

// sandboxRequest lays out a sandbox. It fills in what the caller's part of asked lacks.
func (g *globals) sandboxRequest(asked workspace.Request, flags *policyFlags) (container.Request, error) {
	r, err := g.request(spec.DoorSandbox, flags, nil)
	if err != nil {
		return r, err
	}
	if r.Policy.Image != "" && r.Host.User.UID != 0 && !asked.Supposed {
		if err := confine.Own(0); err != nil { // to mount its layers
			return r, err
		}
	}
	asked.Policy, asked.Host, asked.StateRoot, asked.PolicyFile = r.Policy, r.Host, g.root, g.policy
	asked.Rootfs, asked.Scratch = g.store().Rootfs(asked.ID), g.store().Scratch(asked.ID)
	w, err := workspace.Plan(asked)
	if err != nil {
		return r, err
	}
	warn(w.Warnings)
	r.ID, r.Spec, r.Bundle = asked.ID, spec.Sandbox(w.Layout, r.Policy), "."
	r.Furnish, r.Begin, r.Leave, r.Hold, r.Staging = w.Furnish, w.Begin, w.Leave, w.Locks, w.Staging
	r.WorkspaceOnHost, r.Unrecorded = w.OnHost, w.Unrecorded()
	if len(w.Guard.Trees)+len(w.Guard.Masks) > 0 {
		r.Guard = &w.Guard
	}
	if r.Policy.Image != "" {
		r.Image = &record.Image{Ref: cmp.Or(w.Image.Ref, r.Policy.Image), Digest: w.Image.Digest}
	}
	umask := unix.Umask(0)
	unix.Umask(umask)
	r.Spec.Process.User.Umask = new(uint32(umask))
	return r, nil
}
