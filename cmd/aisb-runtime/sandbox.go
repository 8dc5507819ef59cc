package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/container/stdio"
	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/agent"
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
	detach := cmd.Flags().BoolP("detach", "d", false,
		"print the id and return; with no command, the sandbox waits for exec")
	cmd.RunE = func(cmd *cobra.Command, command []string) error {
		if cmd.ArgsLenAtDash() != 0 {
			flags.implyAgent(command)
		}
		if *detach && len(command) == 0 {
			command = pid1.Idle()
		}
		var io launch.IO
		command, io.Files = stdio.Substitutions(command, nil)
		r := launch.Request{
			Door: spec.DoorSandbox, Name: cmp.Or(*name, randomID()), Named: *name != "", Unshare: true,
			Command: command, Detach: *detach, Terminal: !*detach && stdio.Interactive(),
		}
		c, err := g.startSandbox(cmd.Context(), r, io, flags)
		if err != nil {
			return err
		}
		if !*detach {
			return wait(c, false)
		}
		_, err = fmt.Println(c.ID)
		return err
	}
	return cmd
}

func (g *globals) startSandbox(
	ctx context.Context, r launch.Request, io launch.IO, flags *policyFlags,
) (*launch.Container, error) {
	warnings, err := g.resolve(&r, flags)
	warn(warnings)
	if err != nil {
		return nil, err
	}
	launch.WarmUp()
	hold, err := r.Pull(showProgress)
	if err != nil {
		return nil, err
	}
	defer hold.Close()
	if name := agent.NameOf(r.Command); r.Policy.KnowsAgent(name) && r.Policy.Agent == "" {
		logrus.Infof("%s follows --, so it gets no agent's defaults\n"+
			"hint: for those, run: aisb-runtime sandbox %[1]s", name)
	}
	return start(ctx, r, io)
}

// implyAgent lets a command's name stand for --agent. It comes before the real
// flags, so that only they can override it.
func (p *policyFlags) implyAgent(command []string) {
	if name := agent.NameOf(command); name != "" {
		p.given = slices.Insert(p.given, 0, spec.Flag{Name: "agent", Value: name, Implied: true})
	}
}

func randomID() string { return strings.ToLower(rand.Text()[:12]) }
