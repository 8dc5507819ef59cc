package main

import (
	"time"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/utils"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
)

// containerState is what runc prints for state and list.
type containerState struct {
	Version     string            `json:"ociVersion"`
	ID          string            `json:"id"`
	Pid         int               `json:"pid"`
	Status      string            `json:"status"`
	Bundle      string            `json:"bundle"`
	Rootfs      string            `json:"rootfs"`
	Created     time.Time         `json:"created"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Owner       string            `json:"owner"`
	// These are set by list, for a container of Kubernetes.
	Namespace string `json:"namespace,omitempty"`
	Pod       string `json:"pod,omitempty"`
}

func stateCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "state ID",
		Short:   "Print the state of a container, as JSON",
		Example: "  aisb-runtime state task1",
		Args:    arguments(1, 1),
		RunE: g.onContainer(func(c *launch.Container, _ []string) error {
			state, err := stateOf(c)
			if err != nil {
				return err
			}
			return printJSON(state)
		}),
	}
	alwaysJSON(cmd)
	return cmd
}

// alwaysJSON lets --json be given to every verb that reports.
func alwaysJSON(cmd *cobra.Command) { cmd.Flags().Bool("json", true, "the only format") }

func stateOf(c *launch.Container) (containerState, error) {
	status, err := c.Status()
	if err != nil {
		return containerState{}, err
	}
	inner, err := c.Inner().State()
	if err != nil {
		return containerState{}, err
	}
	state := containerState{
		Version: inner.Config.Version, ID: c.ID, Status: status.String(),
		Rootfs: inner.Config.Rootfs, Created: inner.Created,
	}
	state.Bundle, state.Annotations = utils.Annotations(inner.Config.Labels)
	if status != libcontainer.Stopped {
		state.Pid = inner.InitProcessPid
	}
	return state, nil
}
