package image

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/cpu"
)

// platforms returns those that this machine runs, the best first.
func platforms() (list []v1.Platform) {
	variants := []string{""}
	switch runtime.GOARCH {
	case "amd64":
		x := cpu.X86
		variants = append(variants, "v1")
		for i, has := range []bool{
			x.HasSSE42 && x.HasSSSE3 && x.HasPOPCNT && x.HasCX16,
			x.HasAVX2 && x.HasBMI1 && x.HasBMI2 && x.HasFMA,
			x.HasAVX512F && x.HasAVX512BW && x.HasAVX512CD && x.HasAVX512DQ && x.HasAVX512VL,
		} {
			if !has {
				break
			}
			// The plain one stays first, so that a task's image is the same on every machine.
			variants = slices.Insert(variants, 2, fmt.Sprint("v", i+2))
		}
	case "arm64":
		variants = append(variants, "v8", "v8.0")
	case "arm":
		if cpu.ARM.HasVFPv3 {
			variants = append(variants, "v7")
		}
		variants = append(variants, "v6", "v5")
	}
	for _, variant := range variants {
		list = append(list, v1.Platform{OS: "linux", Architecture: runtime.GOARCH, Variant: variant})
	}
	return list
}

// rank is higher for a platform that suits this machine better, and 0 for one that it cannot run.
func rank(p *v1.Platform) int {
	list := platforms()
	if p == nil {
		return len(list)
	}
	i := slices.IndexFunc(list, func(ours v1.Platform) bool {
		return ours.OS == p.OS && ours.Architecture == p.Architecture && ours.Variant == p.Variant
	})
	if i < 0 {
		return 0
	}
	return len(list) - i
}

func errPlatform(theirs string) error {
	return fmt.Errorf("it is for %s, and this machine is %s\nhint: use an image that is built for it",
		theirs, platforms()[0])
}

// chooseImage returns the image of an index that has the tag and suits this machine best.
func chooseImage(index v1.ImageIndex, tag string) (v1.Image, error) {
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	var tags, others []string
	suited := slices.DeleteFunc(slices.Clone(manifest.Manifests), func(d v1.Descriptor) bool {
		own, full := d.Annotations["org.opencontainers.image.ref.name"], d.Annotations["io.containerd.image.name"]
		tags = append(tags, own)
		isNamed := own == tag || strings.HasSuffix(own, ":"+tag) || strings.HasSuffix("/"+full, "/"+tag)
		if tag != "" && !isNamed {
			return true
		}
		isForeign := rank(d.Platform) == 0
		if isForeign && d.Platform.OS != "unknown" { // as an attestation has it
			others = append(others, d.Platform.String())
		}
		return isForeign
	})
	if len(suited) == 0 && len(others) > 0 {
		return nil, errPlatform(strings.Join(others, ", "))
	}
	slices.SortStableFunc(suited, func(a, b v1.Descriptor) int { return rank(b.Platform) - rank(a.Platform) })
	isRival := func(d v1.Descriptor) bool { return d.Digest != suited[0].Digest && d.Platform == nil }
	if len(suited) == 0 || slices.ContainsFunc(suited, isRival) {
		return nil, fmt.Errorf("it has %d such images for %s\n"+
			"hint: name one as DIR:TAG; its tags are %q", len(suited), platforms()[0], tags)
	}
	if !suited[0].MediaType.IsIndex() {
		return index.Image(suited[0].Digest)
	}
	if index, err = index.ImageIndex(suited[0].Digest); err != nil {
		return nil, err
	}
	return chooseImage(index, "")
}
