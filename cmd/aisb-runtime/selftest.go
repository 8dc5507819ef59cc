package main

import (
	"context"
	"fmt"
	"os/signal"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/tools/selftest"
)

func selftestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "selftest [flags] [CHECK...]",
		Short: "Attempt what a sandbox must stop, on this machine",
		Long: "Attempt from real sandboxes what the runtime promises to stop, and what it admits that it does not.\n" +
			"An attempt counts as blocked only if it succeeds without the guard. It aims at nothing but its own\n" +
			"files and listeners, in a network namespace of its own, and does not use your configuration.\n\n" +
			"The exit status is 1 if anything escaped, and 2 if most of it could not be tested.",
		Example: "  aisb-runtime selftest\n  aisb-runtime selftest --json net/ secret/",
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(_ *cobra.Command, prefixes []string) error {
		if err := confine.Unshare(confine.WithNetwork); err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(context.Background(), unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGPIPE)
		defer stop()
		var report struct {
			Checks []selftest.Outcome `json:"checks"`
		}
		count := map[selftest.Result]int{}
		err := selftest.Run(ctx, prefixes, func(o selftest.Outcome) {
			report.Checks = append(report.Checks, o)
			count[o.Result]++
			if !*asJSON {
				printOutcome(o)
			}
		})
		if err == nil && *asJSON {
			err = printJSON(report)
		}
		if err != nil {
			return err
		}
		return sumUp(count, len(report.Checks))
	}
	return cmd
}

func printOutcome(o selftest.Outcome) {
	fmt.Printf("%-11s  %-28s %s\n", o.Result, o.Name, o.Attempt)
	if o.Detail != "" {
		fmt.Printf("%-11s  %s\n", "", printable(o.Detail))
	}
}

func sumUp(count map[selftest.Result]int, all int) error {
	logrus.Infof("%d blocked, %d escaped, %d untested; %d known limits confirmed",
		count[selftest.Blocked], count[selftest.Escaped], count[selftest.Untested], count[selftest.Confirmed])
	if n := count[selftest.NowBlocked]; n > 0 {
		logrus.Infof("%d of the known limits did not hold here", n)
	}
	if count[selftest.Untested] > 0 {
		logrus.Info("hint: nothing is known of what is untested; aisb-runtime doctor looks for the cause")
	}
	switch {
	case count[selftest.Escaped] > 0:
		return exitStatus(1)
	case count[selftest.Untested] > all/2:
		return exitStatus(2)
	}
	return nil
}
