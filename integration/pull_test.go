package integration

import (
	"io"
	"net/http"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/klauspost/compress/zstd"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestPullRetries(t *testing.T) {
	u := lab.AsUser(t)
	r := serveRegistry(t, u)
	ref, _ := r.push(t, "task:1", busyboxImage(t))
	r.tooMany.Store(1)
	r.blobs.Store(new(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		r.blobs.Store(nil)
		panic(http.ErrAbortHandler)
	})))
	u.Sandbox("echo ran", "--image", ref).OK().Prints("ran\n")
	if r.tooMany.Load() > 0 || r.blobs.Load() != nil {
		t.Error("the registry never misbehaved")
	}
}

func TestPullFindsPodmansLogin(t *testing.T) {
	u := lab.AsUser(t)
	r := serveRegistry(t, u)
	ref, _ := r.push(t, "team/task:1", busyboxImage(t))
	u.Write("~/.docker/config.json", `{"auths": {"other.test": {"auth": "eDp5"}}}`)
	u.Sandbox("true", "--image", ref).Exits(ownError).Says("log in")
	u.Write("~/.config/containers/auth.json", `{"auths": {"`+r.host+`/team": {"auth": "bWU6cHc="}}}`)
	u.Sandbox("true", "--image", ref).OK()
}

func TestPullChoosesThePlatform(t *testing.T) {
	u := lab.AsUser(t)
	r := serveRegistry(t, u)
	var index v1.ImageIndex = empty.Index
	for _, p := range []v1.Platform{
		{OS: "linux", Architecture: "s390x"},
		{OS: "linux", Architecture: runtime.GOARCH, Variant: "v99"},
		{OS: "linux", Architecture: runtime.GOARCH},
	} {
		img := busyboxImage(t, layer(t, "platform="+p.String()))
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: &p}})
	}
	to, err := name.ParseReference(r.direct + "/task:1")
	lab.Check(t, err)
	lab.Check(t, remote.WriteIndex(to, index))
	u.Sandbox("cat /platform", "--image", r.host+"/task:1").OK().Prints("linux/" + runtime.GOARCH)
}

func TestArchivesAndLayersThatDockerLoads(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		compress := func(data []byte) []byte {
			w, err := zstd.NewWriter(nil)
			lab.Check(t, err)
			return w.EncodeAll(data, nil)
		}
		plain, err := layer(t, "twin=>usr/lib/first", "lib/second=2", "own=x", ".wh.own").Uncompressed()
		lab.Check(t, err)
		data, err := io.ReadAll(plain)
		lab.Check(t, err)
		img := busyboxImage(t, layer(t, "usr/lib/first=1", "lib->/usr/lib"), layerOf(t, compress(data)))

		dir, err := layout.Write(u.Path("~/layout"), empty.Index)
		lab.Check(t, err)
		lab.Check(t, dir.AppendImage(img))
		lab.AsRoot(t).Sh("tar -C " + string(dir) + " -cf " + u.Path("~/oci.tar") + " .").OK()
		saveImage(t, u, "~/docker.tar", img)
		for _, file := range []string{"~/oci.tar", "~/docker.tar"} {
			u.Write(file+".zst", string(compress([]byte(u.Read(file)))))
			for _, path := range []string{file, file + ".zst"} {
				u.Sandbox("cat /twin /usr/lib/second /own", "--image", u.Path(path)).OK().Prints("12x")
				u.Run("image", "prune").OK()
			}
		}
	})
}
