package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func specCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "spec [flags]",
		Short:   "Write a config.json to start a bundle from",
		Example: "  mkdir -p bundle/rootfs && aisb-runtime spec --bundle bundle",
		Args:    arguments(0, 0),
	}
	bundle := cmd.Flags().StringP("bundle", "b", ".", "the bundle's `DIR`")
	rootless := cmd.Flags().Bool("rootless", false, "spell out a user namespace in which you are root")
	cmd.RunE = func(*cobra.Command, []string) error {
		s := spec.Template()
		if *rootless {
			s = spec.TemplateFor(spec.User{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())})
		}
		path := filepath.Join(*bundle, configName)
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s exists\nhint: remove it first", path)
		}
		if err != nil {
			return err
		}
		return errors.Join(bytejson.Encode(f, s, "\t"), f.Close())
	}
	return cmd
}
