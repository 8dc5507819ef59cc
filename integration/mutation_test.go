package integration

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// edit replaces a text that occurs in a file.
type edit struct{ file, old, new string }

// mutant is the runtime with one guard taken out, and the checks that must notice.
// Where layers back each other up, it lacks them all.
type mutant struct {
	guard, checks string
	edits         []edit
}

var noFilter = []edit{
	{"internal/launch/start.go", "linux.Seccomp = pid1.Loosen(linux.Seccomp)", "linux.Seccomp, _ = nil, pid1.Loosen"},
	{"internal/proc/pid1/filter.go", "confine.Filter{Rules: rules}", "confine.Filter{Rules: rules[:0]}"},
}

var noPIDNamespace = []edit{
	{"pkg/spec/template.go", "{Type: specs.PIDNamespace},", ""},
	{"pkg/spec/template.go", `kernelFS("proc", "/proc", "nodev"),`, `{Type: "bind", Source: "/proc", Destination: "/proc", Options: []string{"rbind"}},`},
	{"pkg/spec/harden.go", `source == "/proc/" ||`, ""},
	{"pkg/spec/refuse.go", "specs.PIDNamespace, ", ""},
}

const gitCode = "internal/sandbox/git/"

var mutants = []mutant{
	{"only the project is mounted", "files/write-outside files/read-outside files/traversal files/link files/proc-root", []edit{{
		"internal/sandbox/layout/layout.go", "func (s *Sandbox) showMounts() error {",
		`func (s *Sandbox) showMounts() error { for _, d := range []string{"/other", "/.ssh"} { _ = s.bind(s.Host.Home+d, s.Host.Home+d, true) }`,
	}}},
	{"descriptors are closed", "files/descriptor", []edit{{
		"internal/launch/spawn.go", "if c.Plan().Door == spec.DoorSandbox {\n\t\tif process, extra,",
		`if extra, process.User = []*os.File{os.NewFile(3, "")}, (specs.User{}); false { if process, extra,`,
	}}},
	{"read-only mounts", "files/toolchain files/agents fakeroot/read-only", []edit{{"pkg/spec/sandbox.go", "if !b.Writable {", "if false {"}}},
	{"trusted paths are frozen", "files/agents-by-project files/policy", []edit{
		{"internal/sandbox/layout/protect.go", "slices.Concat(trusted, private) {", "trusted[:0] {"},
		{"internal/sandbox/layout/project.go", "range s.trustedPaths {", "range s.trustedPaths[:0] {"},
	}},
	{"our data is hidden", "files/runtime-data", []edit{{"internal/sandbox/layout/protect.go", "for _, path := range hidden {", "for _, path := range hidden[:0] {"}}},
	{"masks", "files/mask", []edit{{"internal/sandbox/guard/mask.go", "g.sandbox.cover(covers)", "g.sandbox.cover(covers[:0])"}}},
	{"sockets are covered", "net/project-socket", []edit{
		{"internal/sandbox/layout/sockets.go", "guard.Listens(path)", "guard.Listens(path) && false"},
		{"internal/proc/pid1/launch.go", `if l.Project == "" {`, "if true {"},
	}},
	{"the overlay", "files/review", []edit{
		{"pkg/spec/sandbox.go", `if b.Layer == "" {`, "if true {"},
		{"internal/sandbox/layout/mountcheck.go", "return checkLower(mounts, b.Source)", "return nil"},
	}},
	{"cp stays inside", "cp/traversal cp/absolute cp/link", []edit{{
		"cmd/aisb-runtime/cp.go", `id, name, _ := strings.Cut(arg, ":")`, `id, name, _ := strings.Cut(arg, ":"); if true { return transfer.At(name) }`,
	}}},
	{"seeding follows no link", "home/link", []edit{
		{"pkg/seed/home.go", "flags | unix.O_CLOEXEC | unix.O_NOFOLLOW", "flags | unix.O_CLOEXEC"},
		{"pkg/seed/home.go", "Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,", ""},
	}},
	{"only named variables", "env/ambient", []edit{{"internal/sandbox/layout/env.go", "slices.Contains(ambient, name) ||", `name == "TOKEN" ||`}}},
	{"the PID namespace", "processes/list processes/signal left/process left/after-kill", noPIDNamespace},
	{"git's view", "git/hook git/replace git/link git/old-object", []edit{
		{"internal/sandbox/layout/git.go", "if files.Within(r.Path, b.Source) {", "if false {"},
	}},
	{"git's list of names", "git/config git/commondir git/submodule", []edit{
		{gitCode + "gitdir/names.go", "\t\treturn Borrowed\n\t}\n\treturn Private", "\t\treturn Borrowed\n\t}\n\treturn Data"},
	}},
	{"git's refs are checked", "git/ref git/replace-ref git/todo", []edit{
		{gitCode + "repo/publish.go", "safe, err := t.check(p, data)", "safe, err := data, error(nil)"},
		{gitCode + "gitdir/names.go", "isRefName(name) && !strings.HasPrefix(", "isRefName(name) || !true && strings.HasPrefix("},
	}},
	{"git's index is checked", "git/index git/gitlink", []edit{
		{gitCode + "repo/publish.go", "err = index.Check(known)", "err = nil"},
		{gitCode + "repo/publish.go", "e.Mode != gitdir.ModeGitlink ||", "true ||"},
	}},
	{"git's objects are checked", "git/object git/pack-index", []edit{
		{gitCode + "repo/objects.go", "return t.objects.Check(content, gitdir.ObjectID(p.Name))", "_, err := io.Copy(io.Discard, content); return err"},
		{gitCode + "repo/objects.go", `strings.HasSuffix(p.Name, ".idx") {`, "false {"},
	}},
	{"repositories stay", "git/remove git/worktree", []edit{
		{gitCode + "repo/publish.go", "MayRemove(p Place) error {", "MayRemove(p Place) error { if true { return nil }"},
	}},
	{"git's settings are filtered", "git/remote git/credential", []edit{
		{gitCode + "gitconfig/safe.go", "has(given, prefix) || has(host, prefix) ||", ""},
		{gitCode + "gitconfig/credentials.go", "s.Value = stripURLs(s.Value)", ""},
	}},
	{"included files are frozen", "git/included", []edit{{"internal/sandbox/layout/project.go", "job.Fix(path)", "_ = path"}}},
	{"a submodule's .git is a copy", "git/dot-git", []edit{
		{"internal/sandbox/layout/git.go", "s.bindOwn(git.DotGitCopy(s.Run, n), inside(b, path), true)", ""},
	}},
	{"new repositories are audited", "git/new-repository", []edit{
		{gitCode + "audit/audit.go", "found := a.findings(dir)", "found := a.findings(dir)[:0]"},
	}},
	{"no capabilities", "fence/firewall fence/route fence/link fence/packet-socket privilege/capabilities privilege/exec privilege/root privilege/mount " +
		"privilege/network-namespace privilege/mount-namespace privilege/setuid-program fakeroot/firewall fakeroot/mount", append([]edit{{
		"internal/launch/spawn.go", "if c.Plan().Door == spec.DoorSandbox {\n\t\tif process, extra,",
		`root, all := *process, []string{"CAP_NET_ADMIN", "CAP_NET_RAW", "CAP_SYS_ADMIN"}
		root.User, root.NoNewPrivileges, root.Capabilities = specs.User{}, false, &specs.LinuxCapabilities{Bounding: all, Effective: all, Permitted: all}
		if slices.Equal(root.Args, pid1.Idle()) { root.Args = []string{pid1.Path, "probe", "sleep", "10m"} }
		if process = &root; false { if process, extra,`,
	}}, noFilter...)},
	{"seccomp", "privilege/user-namespace privilege/setuid-bit privilege/system-call", noFilter},
	{"PID 1 checks a set-group-id", "privilege/setgid-bit", []edit{
		{"internal/proc/pid1/setgid.c", "!is_harmless(target)", "!is_harmless(target) && false"},
	}},
	{"a terminal of its own", "terminal/input", []edit{
		{"cmd/aisb-runtime/sandbox.go", "!*detach && stdio.Interactive()", "false && stdio.Interactive()"},
		{"internal/launch/spawn.go", "= s.Stdin, s.Stdout, s.Stderr", "= os.Stdin, s.Stdout, s.Stderr"},
		{"internal/launch/spawn.go", "if !io.Detach && !step.Process.Terminal {", "if false {"},
	}},
	{"messages are escaped", "terminal/report", []edit{{"cmd/aisb-runtime/log.go", `r == '\t' ||`, "true ||"}}},
	{"the cgroup", "resources/memory resources/processes resources/cpu", []edit{{
		"pkg/spec/limits.go", "\treturn &r, nil", "\treturn &specs.LinuxResources{}, nil",
	}}},
	{"the clock", "resources/time", []edit{{"internal/proc/monitor/serve.go", "w.Timeout > 0", "false"}}},
	{"sizes", "resources/tmp resources/disk", []edit{
		{"pkg/spec/limits.go", "\tplan.sizeTmpfs(h)\n", ""}, {"internal/sandbox/workspace/temp/temp.go", "disk.Make(image, w.quota,", "disk.Make(image, 16*w.quota,"},
	}},
	{"the workspace is removed", "left/workspace", []edit{{"internal/store/resource.go", "safefs.RemoveAll(r.Scratch())", `safefs.RemoveAll("")`}}},
	{"the rules", "net/name net/address net/ipv6 net/port remote-git/https remote-git/ssh remote-git/daemon dns/tcp", []edit{
		{"pkg/netgate/decide.go", "\tpolicy := g.policyWith(once)", "\tif true { return rule.Decision{Allowed: true} }\n\tpolicy := g.policyWith(once)"},
		{"pkg/netgate/decide.go", "if !d.Allowed {\n\t\treturn netip.Addr{}, false", "if false {\n\t\treturn netip.Addr{}, false"},
	}},
	{"the fence", "net/udp net/loopback net/abstract-socket net/icmp dns/server closed/gate-dies", []edit{
		{"pkg/spec/network.go", "\tplan.Network = n\n", "\tn.Mode = NetFull\n\tplan.Network = n\n"},
	}},
	{"names in the stream", "net/http-host net/tls-name", []edit{{"pkg/netgate/sniffer.go", "|| stated.Addr == s.dialled {", "|| true {"}}},
	{"classes of address", "net/link-local net/name-to-link-local net/name-to-loopback net/name-to-private", []edit{{
		"pkg/netgate/rule/class.go", "\tisOwn := ", "\tif true { return public, 0 }\n\tisOwn := ",
	}}},
	{"lookups stay in", "dns/name", []edit{{"pkg/netgate/gate.go", "if c.ByAddress {", "if true {"}}},
	{"path rules", "remote-git/path remote-git/dot-segments", []edit{{"pkg/netgate/rule/request.go", "if !d.Rule.Narrow() {", "if true {"}}},
	{"the stand-in", "secret/environment secret/proc", []edit{{
		"internal/proc/gate/standin.go", "value := cmp.Or(n.SecretValues[name], stored)",
		"value := cmp.Or(n.SecretValues[name], stored); if true { return value }",
	}}},
	{"headers are concealed", "secret/response-header", []edit{{"pkg/netgate/intercept/secret.go", "slices.Chunk(s.back, 2)", "slices.Chunk(s.back[:0], 2)"}}},
	{"bodies are masked", "secret/response-body", []edit{{"pkg/netgate/intercept/body.go", "if len(m.masks) > 0 {", "if false {"}}},
	{"a secret has one host", "secret/other-host secret/in-the-clear", []edit{
		{"pkg/netgate/intercept/secret.go", "if secret.To.Same(to) &&", "if true ||"},
		{"pkg/netgate/intercept/intercept.go", "return s.To.Same(t)", "return true"},
	}},
	{"servers are verified", "secret/certificate", []edit{{"pkg/netgate/intercept/request.go", "RootCAs: s.roots()", "InsecureSkipVerify: true"}}},
	{"failing closed", "closed/missing-policy closed/unenforced", []edit{
		{"internal/launch/policy.go", "\ts.Policy = &policy\n", "\tif err != nil { return s, nil }\n\ts.Policy = &policy\n"},
		{"pkg/spec/workspace.go", "case p.Limits.Disk != 0 && !p.Temp && !p.Review:", "case false:"},
	}},
}

// check builds the mutant from an overlay, so that the source is never changed.
func (m mutant) check(t *testing.T) {
	checkout, err := lab.Checkout()
	lab.Check(t, err)
	dir, err := os.MkdirTemp(lab.Dir, "mutant")
	lab.Check(t, errors.Join(err, os.Chmod(dir, 0o755)))
	replaced := map[string]string{}
	for i, e := range m.edits {
		path := filepath.Join(checkout, e.file)
		source, err := os.ReadFile(cmp.Or(replaced[path], path))
		lab.Check(t, err)
		replaced[path] = fmt.Sprintf("%s/%d.go", dir, i)
		lab.Check(t, os.WriteFile(replaced[path], []byte(strings.Replace(string(source), e.old, e.new, 1)), 0o644))
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replaced})
	lab.Check(t, errors.Join(err, os.WriteFile(dir+"/overlay.json", overlay, 0o644)))
	out := lab.Build(t, `go build -overlay `+dir+`/overlay.json -trimpath -tags seccomp,runc_nocriu,netgo,osusergo `+
		`-ldflags '-s -w -linkmode external -extldflags -static' -o "$OUT" ./cmd/aisb-runtime`)
	defer os.RemoveAll(out)

	// Limits need root. Elsewhere root's sandbox has a user of its own, which is a guard more.
	logIn := lab.AsUser
	if strings.HasPrefix(m.checks, "resources/") {
		logIn = lab.AsRoot
	}
	var report selftestReport
	logIn(t).Sh(out + "/aisb-runtime selftest --json " + m.checks).Exits(1).Decode(&report)
	for _, c := range report.Checks {
		if c.Result != "escaped" && slices.Contains(strings.Fields(m.checks), c.Name) {
			t.Errorf("%+v", c)
		}
	}
}

func TestEveryGuardHasAMutant(t *testing.T) {
	checkout, err := lab.Checkout()
	lab.Check(t, err)
	var covered []string
	for _, m := range mutants {
		covered = append(covered, strings.Fields(m.checks)...)
		for _, e := range m.edits {
			if source, _ := os.ReadFile(filepath.Join(checkout, e.file)); !strings.Contains(string(source), e.old) {
				t.Errorf("%s: %s no longer has %q", m.guard, e.file, e.old)
			}
		}
	}
	for _, name := range documented(t) {
		if slices.Contains(covered, name) == strings.HasPrefix(name, "limit/") {
			t.Errorf("%s: a guard needs a mutant, and a known limit has none", name)
		}
	}
}

func TestSomeMutants(t *testing.T) {
	for _, i := range rand.New(rand.NewPCG(7, 7)).Perm(len(mutants))[:3] {
		t.Run(mutants[i].guard, mutants[i].check)
	}
}
