//go:build slow

package integration

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// A hardening explains the checks that end differently under us than under runc.
type hardening struct {
	// name is its row in docs/oci.md.
	name string
	// program and check are patterns for what it explains.
	program, check string
	// refusal is what we must have said, where the container did not start.
	refusal string
}

var hardenings = []hardening{
	{name: "No capabilities", program: ".", check: `expected \w+ capability CAP_\w+ set`},
	// Without CAP_DAC_OVERRIDE, this program's user cannot write root's directory.
	{name: "No capabilities", program: "^process_user$", check: "root.readonly is false"},
	{name: "No new privileges", program: ".", check: "has expected noNewPrivileges"},
	// libcontainer then loads the filter after its own call of getcwd, which this one denies.
	{name: "No new privileges", program: "^linux_seccomp$", check: ""},
	{name: "Added capabilities", program: "^(linux_rootfs_propagation|process_capabilities(_fail)?)$", refusal: " is refused: "},
	{name: "Host namespaces", program: "^linux_ns_itype$", refusal: "sharing the host's"},
}

// TestValidation runs the OCI runtime-tools' programs against runc and us, and
// compares each check. Many fail under both.
func TestValidation(t *testing.T) {
	tools, runc := os.Getenv("LAB_RUNTIME_TOOLS"), os.Getenv("LAB_RUNC")
	programs, _ := filepath.Glob(filepath.Join(tools, "validation/*"))
	if len(programs) == 0 || runc == "" {
		t.Fatal("LAB_RUNTIME_TOOLS and LAB_RUNC must be set: use make test-slow")
	}
	manual := readPage(t, "docs/oci.md")

	used, agreed := map[hardening]int{}, 0
	for _, path := range programs {
		program := filepath.Base(path)
		output := validate(path, tools, lab.Runtime)
		ours, theirs := checksOf(output), checksOf(validate(path, tools, runc))
		all := maps.Clone(ours)
		maps.Copy(all, theirs)
		for _, check := range slices.Sorted(maps.Keys(all)) {
			agreed += min(ours[check], theirs[check])
			if ours[check] == theirs[check] {
				continue
			}
			if i := slices.IndexFunc(hardenings,
				func(h hardening) bool { return h.explains(program, check, output) }); i >= 0 {
				used[hardenings[i]]++
			} else {
				t.Errorf("%s: %q comes %d times under us, and %d under runc", program, check, ours[check],
					theirs[check])
			}
		}
	}
	t.Logf("%d programs; %d checks end as under runc", len(programs), agreed)
	for _, h := range hardenings {
		if used[h] == 0 {
			t.Errorf("%+v explains no difference", h)
		}
		if !strings.Contains(manual, "| "+h.name+" |") {
			t.Errorf("docs/oci.md does not list %q", h.name)
		}
	}
}

func (h hardening) explains(program, check, output string) bool {
	return regexp.MustCompile(h.program).MatchString(program) && regexp.MustCompile(h.check).MatchString(check) &&
		strings.Contains(output, h.refusal)
}

func validate(program, tools, runtime string) string {
	cmd := exec.Command(program)
	cmd.Dir = tools
	cmd.Env = []string{"PATH=" + lab.SystemPath, "RUNTIME=" + runtime, "TMPDIR=" + lab.Dir, "HOME=" + lab.Dir}
	output, err := cmd.CombinedOutput()
	if err != nil {
		output = append(output, "\nnot ok 0 - the program ran to its end\n"...)
	}
	return string(output)
}

var (
	tapLine = regexp.MustCompile(`^(ok|not ok) \d+ (.*)`)
	// unique matches what differs from run to run: ids, inodes and temporary names.
	unique = regexp.MustCompile(`[0-9a-f-]{36}|\d{6,}`)
)

// checksOf counts the results in TAP output. Where a result sums up a run inside
// the container, the checks of that run stand in its place.
func checksOf(output string) map[string]int {
	checks, summary := map[string]int{}, false
	for line := range strings.Lines(output) {
		var inner string
		if quoted, ok := strings.CutPrefix(strings.TrimSpace(line), `"stdout": `); ok &&
			json.Unmarshal([]byte(quoted), &inner) == nil {
			for check, n := range checksOf(inner) {
				checks[check] += n
				summary = true
			}
		} else if match := tapLine.FindStringSubmatch(line); match != nil {
			if !summary {
				checks[match[1]+" "+unique.ReplaceAllString(match[2], "N")]++
			}
			summary = false
		}
	}
	return checks
}
