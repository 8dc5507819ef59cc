// Command aisb-node is the Kubernetes node agent. It installs the runtime on its node, keeps the
// gates of running pods true to their policy, and reports what they decide. See docs/node-agent.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/aisb-runtime/aisb-runtime/internal/node"
)

func main() {
	// Standard output has the gates' decisions and nothing else.
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	klog.SetSlogLogger(log)
	if err := run(log); err != nil {
		log.Error(err.Error())
		os.Exit(1)
	}
}

func run(log *slog.Logger) error {
	c := node.Config{Log: log, Decisions: os.Stdout}
	pflag.StringVar(&c.Node, "node", "", "the `NAME` of this node")
	pflag.StringVar(&c.Namespace, "namespace", "aisb-system", "the `NAMESPACE` of the ConfigMap aisb-policy")
	pflag.StringVar(&c.Listen, "listen", ":9847", "the `ADDRESS` of /metrics and /readyz")
	pflag.StringVar(&c.BinDir, "bin-dir", "/opt/aisb/bin", "the node's `DIR` for the runtime")
	pflag.StringVar(&c.ContainerdConfig, "containerd-config", "/etc/containerd/config.toml", "the node's `FILE` to edit")
	restart := pflag.String("restart", "systemctl restart containerd", "the node's `COMMAND` that restarts containerd")
	pflag.BoolVar(&c.Uninstall, "uninstall", false, "take the runtime off the node, and then wait to be deleted")
	pflag.Parse()
	c.Restart = strings.Fields(*restart)
	switch {
	case pflag.NArg() > 0:
		return fmt.Errorf("aisb-node does not take the argument %q\nhint: see aisb-node --help", pflag.Arg(0))
	case c.Node == "" || len(c.Restart) == 0:
		return errors.New("--node or --restart is empty\nhint: deploy the agent with kubectl apply -k deploy/kubernetes")
	}
	var err error
	if c.API, c.Runtime, err = enterHost(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	return node.Run(ctx, c)
}
