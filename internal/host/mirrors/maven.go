package mirrors

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// mavenDefaults are what Maven and Gradle use with no mirror: Central, and Gradle's plugins with their downloads.
var mavenDefaults = []string{
	"https://repo.maven.apache.org/maven2", "https://plugins.gradle.org/m2", "https://plugins-artifacts.gradle.org",
}

// mavenSettings is the part of settings.xml that says where artifacts come from.
// The servers' passwords and the profiles' properties are not part of it.
type mavenSettings struct {
	XMLName  xml.Name       `xml:"settings"`
	Mirrors  []mavenMirror  `xml:"mirrors>mirror"`
	Profiles []mavenProfile `xml:"profiles>profile"`
	Active   []string       `xml:"activeProfiles>activeProfile"`
}

type mavenMirror struct {
	ID      string `xml:"id"`
	Of      string `xml:"mirrorOf"`
	URL     string `xml:"url"`
	Blocked bool   `xml:"blocked,omitempty"`
}

type mavenProfile struct {
	ID           string            `xml:"id"`
	ByDefault    bool              `xml:"activation>activeByDefault"`
	Repositories []mavenRepository `xml:"repositories>repository"`
	Plugins      []mavenRepository `xml:"pluginRepositories>pluginRepository"`
}

type mavenRepository struct {
	ID        string `xml:"id"`
	URL       string `xml:"url"`
	Releases  *bool  `xml:"releases>enabled"`
	Snapshots *bool  `xml:"snapshots>enabled"`
}

// maven reads the settings itself: Maven would have to download a plugin to print them.
func (s *search) maven() error {
	settings, err := s.readMavenSettings()
	if err != nil {
		return err
	}
	var addresses []*string
	replacesCentral := false
	for i, m := range settings.Mirrors {
		if m.Blocked {
			settings.Mirrors[i].URL = "https://blocked.invalid" // it is never asked, and may hold a password
			continue
		}
		addresses = append(addresses, &settings.Mirrors[i].URL)
		replacesCentral = replacesCentral || m.replaces("central")
	}
	for _, profile := range settings.Profiles {
		for _, list := range [][]mavenRepository{profile.Repositories, profile.Plugins} {
			for i, r := range list {
				replacesCentral = replacesCentral || r.ID == "central"
				if slices.ContainsFunc(settings.Mirrors, func(m mavenMirror) bool { return m.replaces(r.ID) }) {
					list[i].URL = "https://mirrored.invalid" // it is never asked, and may hold a password
				} else {
					addresses = append(addresses, &list[i].URL)
				}
			}
		}
	}
	for _, address := range addresses {
		if strings.HasPrefix(strings.TrimSpace(*address), "file:") {
			continue
		}
		u, err := s.allowRegistry(s.expandMavenVariables(*address))
		if err != nil {
			return err
		}
		*address = withoutCredentials(u)
	}
	if !replacesCentral {
		for _, address := range mavenDefaults {
			if _, err := s.allowRegistry(address); err != nil {
				return err
			}
		}
	}
	if len(addresses) == 0 {
		return nil
	}
	text, err := xml.MarshalIndent(settings, "", "  ")
	// Every version's mvn reads mavenrc, as a shell script. MAVEN_ARGS came with 3.9.
	const path = "/etc/maven-settings.xml"
	s.Files[path] = string(text) + "\n"
	s.Files["/etc/mavenrc"] = `set -- --global-settings ` + path + ` "$@"` + "\n"
	return err
}

// readMavenSettings merges the user's settings with the system's, and keeps the active profiles.
func (s *search) readMavenSettings() (all mavenSettings, err error) {
	paths := []string{filepath.Join(s.host.home, ".m2/settings.xml"), "/etc/maven/settings.xml"}
	if mvn, err := s.host.lookPath("mvn"); err == nil {
		if own := filepath.Join(files.Real(mvn), "../../conf/settings.xml"); files.Exists(own) {
			paths[1] = own
		}
	}
	if err := s.host.checkOutsideProject(paths...); err != nil {
		return all, err
	}
	for _, path := range paths {
		data, err := files.ReadAtMost(path, maxDocument)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return all, err
		}
		// What we take from it is ASCII, in whatever encoding it declares.
		decoder := xml.NewDecoder(strings.NewReader(strings.ToValidUTF8(string(data), "?")))
		decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
		if decoder.Decode(&all) != nil { // which appends to the lists
			return all, fmt.Errorf("%s is not a settings file of Maven's", path)
		}
	}
	all.Profiles = slices.DeleteFunc(all.Profiles, func(p mavenProfile) bool {
		return !p.ByDefault && !slices.Contains(all.Active, p.ID)
	})
	all.XMLName, all.Active = xml.Name{}, nil
	for _, p := range all.Profiles {
		all.Active = append(all.Active, p.ID)
	}
	return all, nil
}

// replaces reports whether the mirror stands in for a remote https repository.
func (m mavenMirror) replaces(id string) bool {
	patterns := strings.Fields(strings.ReplaceAll(m.Of, ",", " "))
	matches := func(pattern string) bool { return pattern == id || pattern == "*" || pattern == "external:*" }
	return slices.ContainsFunc(patterns, matches) && !slices.Contains(patterns, "!"+id)
}

func (s *search) expandMavenVariables(text string) string {
	return regexp.MustCompile(`\$\{env\.\w+\}`).ReplaceAllStringFunc(text, func(reference string) string {
		return s.host.getenv(reference[len("${env.") : len(reference)-1])
	})
}
