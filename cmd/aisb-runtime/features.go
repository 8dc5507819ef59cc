package main

import (
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/seccomp"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/opencontainers/runtime-spec/specs-go/features"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func featuresCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "features",
		Short:   "Print what the runtime implements of the OCI spec, as JSON",
		Example: "  aisb-runtime features",
		Args:    arguments(0, 0),
		RunE:    func(*cobra.Command, []string) error { return printJSON(supported()) },
	}
	alwaysJSON(cmd)
	return cmd
}

func supported() features.Features {
	yes, no := new(true), new(false)
	return features.Features{
		OCIVersionMin: "1.0.0",
		OCIVersionMax: specs.Version,
		Hooks:         configs.KnownHookNames(),
		MountOptions:  specconv.KnownMountOptions(),
		Annotations: map[string]string{
			"aisb-runtime.version": version, "aisb-runtime.libcontainer": libcontainerVersion(),
		},
		Linux: &features.Linux{
			Namespaces:   specconv.KnownNamespaces(),
			Capabilities: spec.Capabilities(),
			Cgroup:       &features.Cgroup{V1: yes, V2: yes, Systemd: yes, SystemdUser: yes, Rdma: yes},
			Seccomp: &features.Seccomp{
				Enabled: new(seccomp.Enabled), Actions: seccomp.KnownActions(), Operators: seccomp.KnownOperators(),
				Archs: seccomp.KnownArchs(), KnownFlags: seccomp.KnownFlags(), SupportedFlags: seccomp.SupportedFlags(),
			},
			Apparmor: &features.Apparmor{Enabled: yes},
			Selinux:  &features.Selinux{Enabled: yes},
			IntelRdt: &features.IntelRdt{Enabled: yes},
			MemoryPolicy: &features.MemoryPolicy{
				Modes: specconv.KnownMemoryPolicyModes(), Flags: specconv.KnownMemoryPolicyFlags(),
			},
			MountExtensions: &features.MountExtensions{IDMap: &features.IDMap{Enabled: yes}},
			NetDevices:      &features.NetDevices{Enabled: no},
		},
	}
}
