package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func gateCommand(g *globals) *cobra.Command {
	return parentCommand("gate", "Watch the gate, read its log, ask what it would decide, or change its rules",
		gateWatchCommand(), gateLogsCommand(), gateCheckCommand(g),
		gateAllowCommand(), gateDenyCommand(), gateRevokeCommand())
}

func gateLogsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "logs [flags] [ID]",
		Short:   "Print the gate's decisions for a container, or for this directory's latest sandbox",
		Example: "  aisb-runtime gate logs\n  aisb-runtime gate logs --json 4f1c",
		Args:    arguments(0, 1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON lines")
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the container is deleted")
	hosts := cmd.Flags().Bool("hosts", false, "print a table of hosts, with counts and bytes")
	suggest := cmd.Flags().Bool("suggest", false, "print the policy that the run would have needed")
	cmd.MarkFlagsMutuallyExclusive("hosts", "suggest")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		run, err := findRun(args)
		if err != nil {
			return err
		}
		file, err := os.Open(run.GateLog())
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("container %s has no gate log\nhint: with net none or full there is no gate", run.Name)
		}
		if err != nil {
			return err
		}
		defer file.Close()
		var log io.Reader = file
		if *follow {
			log = follower{file, run}
		}
		if *hosts || *suggest {
			return printSummary(log, *suggest, *asJSON)
		}
		return printLog(log, run, *asJSON)
	}
	return cmd
}

// printLog prints JSON as it was logged, and text as it helps a person.
func printLog(log io.Reader, run *store.Run, asJSON bool) error {
	var last gatelog.Entry
	for entry, err := range gatelog.Read(log) {
		if err != nil {
			return err
		}
		if !asJSON && entry.RepeatsLookup(last) {
			continue
		}
		last = entry
		if !asJSON && run.Project == "" { // an engine's container, which was given no flags
			entry.Fix = fixForEngine(entry.Fix)
		}
		if err := printEntry(entry, asJSON); err != nil {
			return err
		}
	}
	return nil
}

func fixForEngine(flag string) string {
	if rule, ok := strings.CutPrefix(flag, "--allow "); ok {
		return "add " + rule + " to the annotation aisb.allow, or to allow in the host's configuration"
	}
	if port, ok := strings.CutPrefix(flag, "--host-port "); ok {
		return "add " + port + " to host-port in the host's configuration"
	}
	return flag
}

// follower reads a log that grows for as long as its container exists.
type follower struct {
	file *os.File
	run  *store.Run
}

func (f follower) Read(p []byte) (int, error) {
	for {
		growing := f.run.Exists()
		if n, err := f.file.Read(p); !errors.Is(err, io.EOF) || !growing {
			return n, err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func printEntry(entry gatelog.Entry, asJSON bool) error {
	if asJSON {
		return printJSONLine(entry)
	}
	_, err := fmt.Println(entry)
	return err
}

func gateCheckCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [flags] [METHOD ]HOST[:PORT][/PATH]",
		Short: "Say whether a policy lets a connection through, and why",
		Long: "Judge a connection (to port 443 by default), or a request (GET by default),\n" +
			"as a sandbox with these flags would, without making it.\n" +
			"A name that the rules allow is looked up, since its addresses are judged too.\n" +
			"The exit status is 0 if it is allowed, 1 if it is refused and 2 on an error.",
		Example: "  aisb-runtime gate check --allow '*.example.com' git.example.com:22",
		Args:    arguments(1, 1),
	}
	flags := addPolicyFlags(cmd, spec.DoorSandbox)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		method, host, path := splitRequest(args[0])
		target, err := rule.ParseTarget(host)
		if err != nil {
			return err
		}
		r, err := g.request(launch.Request{Door: spec.DoorSandbox, Name: "ID"}, flags)
		if err != nil {
			return err
		}
		entry, err := launch.Check(cmd.Context(), r, target, method, path)
		if entry.Error != "" && !*asJSON {
			logrus.Warnf("the name alone was judged, as it has no address here (%s)", entry.Error)
			entry.Error = ""
		}
		if err == nil {
			err = printEntry(entry, *asJSON)
		}
		if err == nil && !entry.Allowed() {
			return exitStatus(1)
		}
		return err
	}
	return cmd
}

// splitRequest returns no path for what only names a connection.
func splitRequest(text string) (method, host, path string) {
	method, host, hasMethod := strings.Cut(strings.TrimSpace(text), " ")
	if !hasMethod {
		method, host = http.MethodGet, method
	}
	scheme, rest, isURL := strings.Cut(host, "://")
	scheme += "://"
	if !isURL {
		scheme, rest = "", host
	}
	host, path, _ = strings.Cut(rest, "/")
	path, _, _ = strings.Cut(path, "?")
	if path != "" || hasMethod {
		path = "/" + path
	}
	return strings.ToUpper(method), scheme + host, path
}
