package main

import (
	"fmt"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/record"
)

func recordCommand() *cobra.Command {
	return parentCommand("record", "Verify the signed record of a run", recordVerifyCommand(), recordKeyCommand())
}

func recordVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify [flags] DIR",
		Short: "Check a record's signature, and name each changed, missing or added file",
		Long: "Check a record.\n" +
			"The exit status is 0 if it is whole and signed by a trusted key, 1 if not, and 2 if it cannot be read.",
		Example: "  aisb-runtime record verify ./out\n  aisb-runtime record verify --key ci.allowed_signers ./out",
		Args:    arguments(1, 1),
	}
	keys := cmd.Flags().StringArray("key", nil,
		"trust the public keys or allowed signers in `FILE` (default: your own key)")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		trusted, err := record.Trusted(*keys)
		if err != nil {
			return err
		}
		v, err := record.Verify(args[0], trusted)
		if err == nil && *asJSON {
			err = printJSON(v)
		} else if err == nil {
			printVerdict(v)
		}
		if err == nil && !v.OK {
			return exitStatus(1)
		}
		return err
	}
	return cmd
}

func printVerdict(v record.Verdict) {
	for _, p := range v.Problems {
		switch p.Kind {
		case "bad-signature":
			fmt.Printf("bad signature: %s is not what was signed\n", p.File)
		case "untrusted-key":
			fmt.Printf("untrusted key: %s\n", v.Signer)
			logrus.Info("hint: to trust another machine, " +
				"give --key a file with what aisb-runtime record key prints there")
		default:
			fmt.Printf("%s: %s\n", p.Kind, printable(p.File))
		}
	}
	if v.OK {
		fmt.Printf("ok: %d files, signed by %s\n", v.Files, v.Signer)
	}
}

func recordKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "key",
		Short:   "Print your public key, as a line of ssh-keygen's allowed signers",
		Example: "  aisb-runtime record key >allowed_signers",
		Args:    arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			line, err := record.AllowedSigner()
			if err == nil {
				_, err = fmt.Println(line)
			}
			return err
		},
	}
}
