package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/rest"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// enterHost makes the node's root ours. It first opens what is needed of the image and the pod.
func enterHost() (api *rest.Config, runtime *os.File, err error) {
	const hint = "\nhint: the agent runs as the DaemonSet of deploy/kubernetes: privileged, with hostPID and hostNetwork"
	if api, err = rest.InClusterConfig(); err != nil {
		return nil, nil, fmt.Errorf("%w"+hint, err)
	}
	if api.CAFile == "" {
		return nil, nil, errors.New("the service account has no certificate of the API server's\n" +
			"hint: give kube-controller-manager its --root-ca-file")
	}
	if runtime, err = os.Open("/aisb-runtime"); err != nil {
		return nil, nil, fmt.Errorf("%w"+hint, err)
	}
	// The kubelet replaces the token, so it must stay within reach.
	account, err := unix.Open(filepath.Dir(api.BearerTokenFile), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("open the service account", err)
	}
	for _, path := range []*string{&api.BearerTokenFile, &api.CAFile} {
		*path = fmt.Sprintf("/proc/self/fd/%d/%s", account, filepath.Base(*path))
	}
	const host = "/proc/1/root"
	if files.Same(host, "/") {
		return nil, nil, fmt.Errorf("%s is not the node's root"+hint, host)
	}
	if err := unix.Chroot(host); err != nil {
		return nil, nil, fmt.Errorf("enter the node's root: %w"+hint, err)
	}
	return api, runtime, os.Chdir("/")
}
