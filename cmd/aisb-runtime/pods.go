package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/podsync"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// podsCommand has the verbs that the node agent calls. They are no interface for others.
func podsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pods", Hidden: true}
	cmd.AddCommand(&cobra.Command{
		Use:   "sync",
		Short: "Bring the pods that standard input lists to the present policy",
		Args:  arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			useSystemEnvironment()
			var pods []podsync.Pod
			if err := json.NewDecoder(os.Stdin).Decode(&pods); err != nil {
				return fmt.Errorf("read the list of pods: %w", err)
			}
			statuses, err := launch.SyncPods(pods)
			if err != nil {
				return err
			}
			return printJSONLine(statuses)
		},
	}, &cobra.Command{
		Use:   "check",
		Short: "Check the configuration on standard input for use by pods",
		Args:  arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			useSystemEnvironment()
			data, err := io.ReadAll(io.LimitReader(os.Stdin, int64(spec.MaxFileSize)+1))
			if err != nil {
				return err
			}
			return launch.CheckForPods(host.PolicyFile{Path: host.ConfigFiles()[0], Data: data})
		},
	})
	return cmd
}
