package mirrors

import (
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

func (s *search) apt() error {
	out, err := s.host.run(nil, "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
	if err != nil {
		return err
	}
	for source := range strings.FieldsSeq(out) {
		// Cloud images keep their mirrors in a list: a URL a line, then its attributes.
		if path, ok := strings.CutPrefix(source, "mirror+file:"); ok {
			if err := s.host.checkOutsideProject(path); err != nil {
				return err
			}
			list, err := files.ReadAtMost(strings.TrimSuffix(path, "/"), maxDocument)
			if err != nil {
				return err
			}
			source = string(list)
		}
		for line := range strings.Lines(source) {
			if !strings.HasPrefix(line, "http") { // a disc, a directory or a comment
				continue
			}
			if _, err := s.allowRegistry(strings.Fields(line)[0]); err != nil {
				return err
			}
		}
	}
	return nil
}
