package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/tools/doctor"
)

func doctorCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [flags]",
		Short: "Check this machine and this project, and say how to mend what is wrong",
		Long: "Check namespaces, nftables, seccomp, cgroups, the configuration, the engines,\n" +
			"leftovers and this project. It changes nothing.\n" +
			"The exit status is 1 if something keeps sandboxes from starting.",
		Example: "  aisb-runtime doctor",
		Args:    arguments(0, 0),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(*cobra.Command, []string) (err error) {
		report := struct {
			Findings []doctor.Finding `json:"findings"`
		}{doctor.Examine(g.root)}
		if *asJSON {
			err = printJSON(report)
		} else {
			printDiagnosis(report.Findings)
		}
		isFailure := func(f doctor.Finding) bool { return f.Status == doctor.Failure }
		if err == nil && slices.ContainsFunc(report.Findings, isFailure) {
			return exitStatus(1)
		}
		return err
	}
	return cmd
}

func printDiagnosis(findings []doctor.Finding) {
	for _, f := range findings {
		fmt.Printf("%-8s %-16s %s\n", f.Status, f.Name, printable(f.Detail))
		if f.Fix != "" {
			fmt.Printf("%25s %s\n", "fix:", printable(f.Fix))
		}
	}
}
