package spec

import (
	"errors"
	"strings"
)

// ImageFilePrefix starts the value of the image key if that names a file or a
// directory. An absolute path follows, and then maybe ":" and a name within it.
const ImageFilePrefix = "file:"

// setImage tells a path from a reference by its spelling alone. Whether a file
// of that name exists may be a sandbox's doing.
func setImage(p *Policy, v value) error {
	text := strings.TrimPrefix(v.text, "docker://")
	isFile := strings.IndexAny(text, "/.~") == 0
	for _, prefix := range []string{"oci:", "oci-archive:", "docker-archive:", ImageFilePrefix} {
		if rest, ok := strings.CutPrefix(text, prefix); ok {
			text, isFile = rest, true
		}
	}
	for _, suffix := range []string{".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.xz"} {
		isFile = isFile || strings.HasSuffix(text, suffix) && !strings.HasPrefix(text, "snapshot:")
	}
	if text == "" {
		return errors.New("the image is empty\nhint: name one, such as alpine:3, ./image.tar or oci:./layout")
	}
	p.Image = text
	if isFile {
		p.Image = ImageFilePrefix + v.abs(text)
	}
	return nil
}
