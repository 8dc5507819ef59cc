package integration

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// layer makes a layer of entries: "dir/", "file=text", "link->target" or "hard=>target".
func layer(t testing.TB, entries ...string) v1.Layer {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range entries {
		name, text, _ := strings.Cut(entry, "=")
		h := tar.Header{Name: name, Mode: 0o4755, Size: int64(len(text)), Uid: 77}
		if link, target, ok := strings.Cut(name, "->"); ok {
			h.Typeflag, h.Name, h.Linkname = tar.TypeSymlink, link, target
		} else if target, ok := strings.CutPrefix(text, ">"); ok {
			h.Typeflag, h.Linkname, h.Size, text = tar.TypeLink, target, 0, ""
		}
		lab.Check(t, w.WriteHeader(&h))
		_, err := io.WriteString(w, text)
		lab.Check(t, err)
	}
	lab.Check(t, w.Close())
	return layerOf(t, archive.Bytes())
}

func layerOf(t testing.TB, archive []byte) v1.Layer {
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
	l, err := tarball.LayerFromOpener(open)
	lab.Check(t, err)
	return l
}

func imageOf(t testing.TB, config v1.Config, layers ...v1.Layer) v1.Image {
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: config,
	})
	lab.Check(t, err)
	img, err = mutate.AppendLayers(img, layers...)
	lab.Check(t, err)
	return img
}

// busyboxImage has a shell, and more layers over it.
func busyboxImage(t testing.TB, more ...v1.Layer) v1.Image {
	busybox, err := os.ReadFile("/bin/busybox")
	lab.Check(t, err)
	entries := []string{
		"bin/", "bin/busybox=" + string(busybox), "etc/resolv.conf->/nowhere",
		"etc/passwd=postgres:x:70:70::/:/bin/sh\nnode:x:1000:1000::/:/bin/sh\n",
	}
	for _, applet := range strings.Fields("sh cat ls rm mkdir id stat wget dd sleep true") {
		entries = append(entries, "bin/"+applet+"=>bin/busybox")
	}
	config := v1.Config{Env: []string{"PATH=/bin", "BAKED=in", "HOME=/root"}}
	return imageOf(t, config, append([]v1.Layer{layer(t, entries...)}, more...)...)
}

func saveImage(t testing.TB, u *lab.User, path string, img v1.Image) string {
	path = u.Path(path)
	lab.Check(t, tarball.WriteToFile(path, name.MustParseReference("lab:latest"), img))
	return path
}

// labRegistry wants a password, and can be made to misbehave.
type labRegistry struct {
	host, direct string
	requests     atomic.Int32
	// tooMany is how many requests for a manifest are yet to get a 429.
	tooMany atomic.Int32
	blobs   atomic.Pointer[http.HandlerFunc]
}

func serveRegistry(t *testing.T, u *lab.User) *labRegistry {
	r, store := &labRegistry{}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	direct := httptest.NewServer(store)
	t.Cleanup(direct.Close)
	r.direct = direct.Listener.Addr().String()
	r.host = "registry.test:" + serveAt(t, true, func(w http.ResponseWriter, req *http.Request) {
		r.requests.Add(1)
		if _, password, _ := req.BasicAuth(); password != "pw" {
			w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if strings.Contains(req.URL.Path, "/manifests/") && r.tooMany.Add(-1) >= 0 {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		answer := httptest.NewRecorder()
		store.ServeHTTP(answer, req)
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		if spoil := r.blobs.Load(); spoil != nil && answer.Body.Len() > 100_000 {
			_, _ = w.Write(answer.Body.Next(answer.Body.Len() / 2))
			(*spoil)(w, req)
			return
		}
		_, _ = answer.Body.WriteTo(w)
	})
	u.Write("~/.docker/config.json", `{"auths": {"`+r.host+`": {"auth": "bWU6cHc="}}}`)
	return r
}

func (r *labRegistry) push(t *testing.T, tag string, img v1.Image) (ref, digest string) {
	to, err := name.ParseReference(r.direct + "/" + tag)
	lab.Check(t, err)
	lab.Check(t, remote.Write(to, img))
	hash, err := img.Digest()
	lab.Check(t, err)
	return r.host + "/" + tag, hash.String()
}

func TestImageFromARegistry(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		r := serveRegistry(t, u)
		again := layer(t, "again=x")
		ref, digest := r.push(t, "task:1", busyboxImage(t,
			again, layer(t, "app/gone=x", "app/kept=one\n", "app/cleared/old=x", "app/dir/f=x", "remade/old=x"),
			layer(t, "app/.wh.gone", "app/cleared/new=x", "app/cleared/.wh..wh..opq", "/app/kept=two\n", ".wh.remade",
				"remade/"), again))
		image := "--image=" + ref

		oneError(t, u.With("DOCKER_CONFIG=/nonexistent", "HOME="+u.Mkdir("~/other")).Sandbox("echo ran", image).
			Exits(ownError).Says("docker login "+r.host))
		oneError(t, u.Sandbox("echo ran", image+"0").Exits(ownError).Says("check its name"))
		u.Run("inspect", image).OK().Shows("not fetched yet")
		u.Terminal(lab.Runtime, lab.SandboxArgs("true", image)...).Wait().OK().
			Shows("pulling", "[==============================]")

		asked := r.requests.Load()
		u.Write("file", "the project's\n")
		u.Sandbox("cat file /app/kept; ls /app /app/cleared; echo $BAKED $HOME; id -un; id -u postgres; "+
			"stat -c '%u %a' /app/kept; wget -qO- a.test; ls /usr/bin; ls -A /remade", image, "--allow", "a.test").
			Prints("the project's\ntwo\n/app:\ncleared\ndir\nkept\n\n/app/cleared:\nnew\nin /home/sandbox\nsandbox\n" +
				"70\n77 4755\n" + lab.Hello("a.test"))
		const change = "test ! -e /new && echo >/new && rm -r /app && mkdir /app && ls /app"
		for range 2 {
			u.Sandbox(change, image, "--temp", "--fakeroot").OK().Prints("")
		}
		u.Sandbox(change, image, "--temp", "--fakeroot", "--read-only").Fails().Says("Read-only")
		u.Sandbox("dd if=/dev/zero of=/big bs=1M count=9", image, "--temp", "--disk", "8m").Fails().Says("No space")
		u.Sandbox("echo x >held", "--image", r.host+"/task@"+digest, "--review", "--record", "~/record").OK()
		if m := verified(t, u, "~/record"); m.Image.Digest != digest || u.Exists("held") || r.requests.Load() != asked {
			t.Errorf("after %d more requests, the record has %+v", r.requests.Load()-asked, m)
		}

		id := detach(t, u, image, "--temp")
		u.Run("image", "prune").OK().Says("a sandbox has it")
		u.Run("exec", id, "cat", "/app/kept").OK().Prints("two\n")
		u.Run("delete", "--force", id).OK()
		u.Run("image", "ls", "--json").OK().Shows(ref, digest).Omits("BAKED")
		u.Run("image", "prune", "missing").Fails().Says("image ls")
		u.Run("image", "prune", ref).OK().Shows(digest)
		u.Sh("find ~/.local/share/aisb/images -mindepth 2; aisb-runtime image ls --json").Prints("[]\n")
	})
}

func TestInterruptedPull(t *testing.T) {
	u := lab.AsUser(t)
	r := serveRegistry(t, u)
	ref, _ := r.push(t, "task:1", busyboxImage(t))
	var halfway atomic.Bool
	r.blobs.Store(new(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		halfway.Store(true)
		<-req.Context().Done()
	})))
	p := u.Start(lab.SandboxArgs("true", "--image", ref)...)
	lab.Eventually(t, "the download", halfway.Load)
	lab.Eventually(t, "half a layer",
		func() bool { return u.Sh("ls -d ~/.local/share/aisb/images/partial/*/").Status == 0 })
	p.Signal(syscall.SIGKILL)
	p.Wait()
	u.Run("image", "ls", "--json").Prints("[]\n")

	r.blobs.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, 1000))
	})))
	u.Sandbox("echo ran", "--image", ref).Exits(ownError).Says("layer")
	u.Sh("ls ~/.local/share/aisb/images/layers ~/.local/share/aisb/images/refs | grep -v :").Prints("\n")

	r.blobs.Store(nil)
	var starts []*lab.Process
	for range 3 {
		starts = append(starts, u.Start(lab.SandboxArgs("echo ran", "--image", ref, "--temp")...))
	}
	for _, p := range starts {
		p.Wait().OK().Prints("ran\n")
	}
}

func TestImageFromAFile(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		saying := func(text string) v1.Image { return busyboxImage(t, layer(t, "text="+text)) }
		for _, text := range []string{"one", "two"} {
			saveImage(t, u, "image.tar", saying(text))
			u.Sandbox("cat /text; ! echo >>image.tar", "--image", "image.tar").OK().Prints(text)
		}
		u.Sh("gzip <image.tar >~/zipped").OK()
		u.Sandbox("cat /text", "--image", "docker-archive:~/zipped:lab:latest").OK().Prints("two")

		dir, err := layout.Write(u.Path("~/layout"), empty.Index)
		lab.Check(t, err)
		for _, tag := range []string{"a", "b"} {
			lab.Check(t, dir.AppendImage(saying(tag),
				layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": tag})))
			lab.AsRoot(t).Sh("chmod -R a+rX " + string(dir)).OK()
			u.Sandbox("cat /text", "--image", "oci:../layout:"+tag).OK().Prints(tag)
		}
		u.Sandbox("true", "--image", "../layout").Exits(ownError).Says("DIR:TAG", `"a" "b"`)
		oneError(t, u.Sandbox("true", "--image", "./missing").Exits(ownError).Says("no such file"))
		oneError(t, u.Sandbox("true", "--image", u.Write("~/junk", "junk")).Exits(ownError).Says("docker save"))
		oneError(t, u.Sandbox("true", "--image", "Not An Image").Exits(ownError).Says("not the name of an image"))
		u.Run("run", "--read-only", u.Bundle("touch /file", func(s *specs.Spec) { s.Root.Readonly = false })).Fails().
			Says("Read-only")
	})
}

func TestLayerStaysInItsDirectory(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		victim := u.Mkdir("~/victim")
		u.Write("~/victim/f", "mine")
		lab.AsRoot(t).Sh("chmod -R a+rwX " + u.Home).OK()
		const up = "../../../../../../victim"
		run := func(entries ...string) lab.Result {
			return u.Sandbox("cat /in/f", "--image",
				saveImage(t, u, "~/image.tar", busyboxImage(t, layer(t, entries...))))
		}
		for _, entry := range []string{up + "/f=theirs", "in/f=>" + up + "/f", "in/f=>" + victim + "/f"} {
			run(entry).Exits(ownError).Says("layer")
		}
		// A link is followed as it would be inside, where the victim is not.
		for _, target := range []string{victim, up} {
			for _, entry := range []string{"in/f=theirs", "in/.wh.f"} {
				run("in->"+target, entry).Omits("mine")
			}
		}
		run("in/f->"+victim+"/f", "in/f=theirs").OK().Prints("theirs")
		run("dir/", "in->dir", "in/f=theirs").OK().Prints("theirs")
		u.Sh("cd ~/victim; ls -A; cat f; stat -c %h f; cd ../.local/share/aisb/images/partial/../partial; " +
			"mkdir x; cat x/" + up + "/f").Prints("f\nmine1\nmine")
	})
}
