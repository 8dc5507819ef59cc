package etc

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// checksums has the digest, in hex, of each file that a package installs in /etc, by its path from there.
type checksums map[string]string

// database is a package manager's. Its file changes whenever a package does.
type database struct {
	path string
	read func(ctx context.Context, path string) (checksums, error)
}

var databases = []database{
	{"/var/lib/dpkg/status", readDpkg},
	{"/usr/lib/sysimage/rpm/rpmdb.sqlite", readRPM},
	{"/usr/lib/sysimage/rpm/Packages.db", readRPM},
	{"/var/lib/rpm/rpmdb.sqlite", readRPM},
	{"/var/lib/rpm/Packages", readRPM},
}

func readDpkg(_ context.Context, path string) (checksums, error) {
	status, err := os.ReadFile(path)
	sums := parseDpkg(string(status))
	addUCF(sums, filepath.Dir(path))
	return sums, err
}

// addUCF adds the files that a package's script copies to /etc with ucf, as those of R and PHP do. What
// ucf records may also be generated from an administrator's answers, so it must be a file of the package.
func addUCF(sums checksums, dpkgDir string) {
	read := func(path string) string {
		data, _ := os.ReadFile(path) // what is not recorded is not shown
		return string(data)
	}
	recorded, ucfDir := checksums{}, filepath.Join(dpkgDir, "../ucf")
	for line := range strings.Lines(read(ucfDir + "/hashfile")) {
		if sum, name, ok := strings.Cut(line, " /etc/"); ok {
			recorded[strings.TrimSpace(name)] = strings.TrimSpace(sum)
		}
	}
	for line := range strings.Lines(read(ucfDir + "/registry")) {
		owner, name, _ := strings.Cut(line, " /etc/")
		name = strings.TrimSpace(name)
		if recorded[name] == "" {
			continue
		}
		prefix := dpkgDir + "/info/" + strings.TrimSpace(owner)
		lists, _ := filepath.Glob(prefix + ":*.md5sums") // with its architecture
		for _, list := range append(lists, prefix+".md5sums") {
			if strings.Contains(read(list), recorded[name]+"  ") {
				sums[name] = recorded[name]
			}
		}
	}
}

// parseDpkg reads the Conffiles fields, whose lines are " PATH MD5", with perhaps a flag after that.
func parseDpkg(status string) checksums {
	sums, listing := checksums{}, false
	for line := range strings.Lines(status) {
		if !strings.HasPrefix(line, " ") {
			listing = line == "Conffiles:\n"
			continue
		}
		entry, inEtc := strings.CutPrefix(line, " /etc/")
		if !listing || !inEtc {
			continue
		}
		entry = strings.TrimSuffix(strings.TrimSuffix(strings.TrimSpace(entry), " remove-on-upgrade"), " obsolete")
		if i := strings.LastIndexByte(entry, ' '); i > 0 {
			sums[entry[:i]] = entry[i+1:]
		}
	}
	return sums
}

func readRPM(ctx context.Context, path string) (checksums, error) {
	rpm := exec.CommandContext(ctx, "/usr/bin/rpm", "--dbpath", filepath.Dir(path), "--query", "--all",
		"--nodigest", "--nosignature", "--queryformat", `[%{FILEDIGESTS} %{FILENAMES}\n]`)
	rpm.Dir, rpm.Env = "/", []string{"HOME=/nonexistent"} // the caller's macros could run anything
	out, err := rpm.Output()
	if err != nil {
		return nil, fmt.Errorf("ask rpm: %w\nhint: check that rpm -qa works", err)
	}
	sums := checksums{}
	for line := range strings.Lines(string(out)) {
		if sum, name, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " /etc/"); ok && sum != "" {
			sums[name] = sum
		}
	}
	return sums, nil
}
