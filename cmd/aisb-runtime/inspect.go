package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/agent"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/record"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// report is what inspect shows. It has the names of variables, never a value.
type report struct {
	ID        string           `json:"id,omitempty"`
	Status    string           `json:"status,omitempty"`
	Door      spec.Door        `json:"door"`
	Profile   string           `json:"profile,omitempty"`
	Projects  []string         `json:"projectTables,omitempty"`
	UID       uint32           `json:"uid"`
	Net       spec.NetMode     `json:"net"`
	Allow     []rule.Rule      `json:"allow"`
	Deny      []rule.Rule      `json:"deny"`
	Presets   []spec.Preset    `json:"presets"`
	HostPorts []uint16         `json:"hostPorts"`
	Publish   []spec.Published `json:"publish"`
	Proxy     spec.Proxy       `json:"upstreamProxy,omitzero"`
	Secrets   []rule.Secret    `json:"secrets"`
	CA        []string         `json:"ca"`
	Limits    spec.Limits      `json:"limits"`
	Env       []string         `json:"env"`
	Mounts    []mountReport    `json:"mounts"`
	Hidden    []string         `json:"hidden"`
	Masks     []string         `json:"masks"`
	Image     *record.Image    `json:"image,omitempty"`
	Record    string           `json:"record,omitempty"`
	Agent     *agentReport     `json:"agent,omitempty"`
	Warnings  []string         `json:"warnings"`
}

type agentReport struct {
	Name     string   `json:"name"`
	Thinking string   `json:"thinking,omitempty"`
	Implied  []string `json:"implied"`
	Bridged  []string `json:"bridged"`
	LeftOut  []string `json:"leftOut"`
	Pinned   []string `json:"pinned"`
}

type mountReport struct {
	Destination string `json:"destination"`
	Type        string `json:"type"`
	Source      string `json:"source,omitempty"`
	Writable    bool   `json:"writable"`
}

func inspectCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect [flags] [ID | DIR | AGENT | -- COMMAND...]",
		Short: "Show the mounts, rules, limits and variable names of a sandbox, and start nothing",
		Long: "Show what a container has, what the bundle in DIR would have,\n" +
			"or what a sandbox with these flags would.\n" +
			"With no argument and no policy flag, it shows this directory's latest sandbox if that still runs.",
		Example: "  aisb-runtime inspect --allow example.com --env TOKEN\n  aisb-runtime inspect --json 4f1c",
	}
	flags := addPolicyFlags(cmd, spec.DoorSandbox)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var command []string
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args, command = args[:dash], args[dash:]
		}
		if len(args) == 1 && len(command) == 0 && launch.IsAgent(args[0]) && !g.hasContainer(args[0]) {
			args, command = nil, args
			flags.implyAgent(command)
		}
		if err := arguments(0, 1)(cmd, args); err != nil {
			return err
		}
		r, err := g.inspect(flags, args, command)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(r)
		}
		return r.print()
	}
	return cmd
}

func (g *globals) hasContainer(id string) bool {
	c, err := launch.Load(g.root, id)
	if err == nil {
		c.Close()
	}
	return err == nil
}

func (g *globals) inspect(flags *policyFlags, args, command []string) (report, error) {
	asksWhatIf := len(flags.given)+len(command) > 0 || g.policy != "" || g.profile != ""
	switch {
	case len(args) == 0:
		if run, err := findRun(nil); err == nil && run.Exists() && !asksWhatIf {
			return inspectContainer(run.Root, run.Name)
		}
		return inspectRequest(g.request(launch.Request{Door: spec.DoorSandbox, Name: "ID", Command: command}, flags))
	case strings.Contains(args[0], "/") || files.Exists(args[0]+"/"+configName):
		return inspectRequest(g.bundleRequest(spec.DoorRun, "ID", &bundleFlags{bundle: args[0], policy: flags}))
	case len(flags.given)+len(command) > 0:
		return report{}, errors.New("a container's policy is fixed, so flags cannot go with an id\n" +
			"hint: give one or the other")
	}
	if r, err := inspectContainer(g.root, args[0]); !errors.Is(err, container.ErrNotExist) {
		return r, err
	}
	run, err := findRun(args)
	if err != nil {
		return report{}, err
	}
	if !run.Exists() {
		return report{}, fmt.Errorf("container %s has ended and was deleted\n"+
			"hint: its log is still there: aisb-runtime gate logs %[1]s", run.Name)
	}
	return inspectContainer(run.Root, run.Name)
}

func inspectRequest(r launch.Request, err error) (report, error) {
	if err != nil {
		return report{}, err
	}
	r.DryRun = true
	plan, err := launch.NewPlan(r)
	if err != nil {
		return report{}, err
	}
	warn(plan.Advice)
	shown := newReport(plan.Plan, plan.Agent)
	shown.Image = plan.Image
	return shown, nil
}

func inspectContainer(root, id string) (report, error) {
	c, err := launch.Load(root, id)
	if err != nil {
		return report{}, err
	}
	defer c.Close()
	status, err := c.Status()
	plan := *c.Plan()
	plan.Network = c.Network()
	r := newReport(&plan, c.Agent())
	r.ID, r.Status, r.Image = id, status.String(), c.Image()
	r.Warnings = append(r.Warnings, c.Run.Notices()...)
	return r, err
}

func newReport(plan *spec.Plan, b agent.Defaults) report {
	s, n := plan.Spec, plan.Network
	r := report{
		Door: plan.Door, Profile: plan.Policy.Profile, UID: s.Process.User.UID, Net: n.Mode, Limits: plan.Limits,
		Projects: plan.Policy.ProjectTables,
		Allow:    list(n.Allow), Deny: list(n.Deny), HostPorts: list(n.HostPorts),
		Publish: list(n.Publish), Proxy: n.Proxy,
		Presets: list(plan.Policy.Presets), Secrets: list(slices.Concat(n.Secrets, n.OwnSecrets)), CA: list(n.CA),
		Masks: list(plan.Policy.Masks), Record: plan.Policy.Record,
		Env: []string{}, Hidden: list(s.Linux.MaskedPaths), Warnings: list(slices.Concat(plan.Warnings, b.Warnings)),
		Mounts: []mountReport{{Destination: "/", Type: "root", Source: s.Root.Path, Writable: !s.Root.Readonly}},
	}
	for _, entry := range s.Process.Env {
		name, _, _ := strings.Cut(entry, "=")
		r.Env = append(r.Env, name)
	}
	for _, m := range s.Mounts {
		shown := mountReport{Destination: m.Destination, Type: m.Type, Writable: spec.IsWritable(m)}
		if spec.IsBind(m) && m.Type != "overlay" {
			shown.Type, shown.Source = "bind", m.Source
		}
		r.Mounts = append(r.Mounts, shown)
	}
	if b.Agent != "" {
		r.addAgent(b)
	}
	return r
}

func (r *report) addAgent(b agent.Defaults) {
	r.Agent = &agentReport{
		Name: b.Agent, Implied: list(b.Implied), Bridged: []string{}, LeftOut: []string{}, Pinned: []string{},
	}
	if b.Seed == nil {
		return
	}
	r.Agent.Thinking, r.Agent.Bridged = b.Seed.Thinking, list(b.Seed.Names())
	r.Agent.LeftOut = list(b.Seed.LeftOut)
	if b.Place.Source == "" { // the home is not a directory of the host's
		return
	}
	pinned, err := b.Seed.Pinned(b.Place)
	r.Agent.Pinned = list(pinned)
	if err != nil {
		r.Warnings = append(r.Warnings, err.Error())
	}
}

func (r report) print() error {
	table, row := labelledTable()
	if r.ID != "" {
		row("container", r.ID+" ("+r.Status+")")
	}
	if r.Profile != "" {
		row("profile", r.Profile)
	}
	rows(row, "project table", r.Projects)
	row("uid", r.UID)
	row("net", r.Net)
	rows(row, "allow", r.Allow)
	rows(row, "deny", r.Deny)
	for _, p := range r.Presets {
		for _, expanded := range p.Rules {
			row("preset", fmt.Sprintf("@%s (%s): %s %s", p.Name, p.From, p.Key, expanded))
		}
	}
	rows(row, "host-port", r.HostPorts)
	rows(row, "secret", r.Secrets)
	rows(row, "ca", r.CA)
	rows(row, "publish", r.Publish)
	if r.Proxy.Address != "" {
		row("upstream-proxy", r.Proxy)
	}
	row("memory", orElse(r.Limits.Memory, "not enforced"))
	row("cpus", orElse(r.Limits.CPUs, "all"))
	row("pids", orElse(r.Limits.Pids, "not enforced"))
	row("tmp-size", r.Limits.TmpSize)
	if r.Limits.DiskInMemory {
		row("disk", r.Limits.Disk.String()+", as a tmpfs whose size is added to the memory limit")
	} else {
		row("disk", orElse(r.Limits.Disk, "no quota"))
	}
	row("timeout", orElse(r.Limits.Timeout, "none"))
	row("env", strings.Join(r.Env, " "))
	for _, m := range r.Mounts {
		from := m.Type
		if m.Source == m.Destination {
			from = "the host's"
		} else if m.Source != "" {
			from = m.Source
		}
		row("mount", m.Destination+"\t"+spec.Access(m.Writable)+"\t"+from)
	}
	rows(row, "hidden", r.Hidden)
	rows(row, "mask", r.Masks)
	if r.Image != nil {
		row("image", r.Image.Ref+"\t"+orElse(r.Image.Digest, "not fetched yet"))
	}
	if r.Record != "" {
		row("record", r.Record)
	}
	if a := r.Agent; a != nil {
		row("agent", a.Name)
		row("thinking", orElse(a.Thinking, "not forced"))
		rows(row, "implied", a.Implied)
		rows(row, "bridged", a.Bridged)
		for _, note := range a.LeftOut {
			row("not bridged", strings.NewReplacer("not bridged: ", "", "\nhint: ", "; ").Replace(note))
		}
		rows(row, "pinned", a.Pinned)
	}
	rows(row, "warning", r.Warnings)
	return table.Flush()
}

func orElse[T comparable](limit T, unset string) string {
	var zero T
	if limit == zero {
		return unset
	}
	return fmt.Sprint(limit)
}
