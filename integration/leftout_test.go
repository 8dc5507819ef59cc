package integration

import (
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestCommandThatIsNotExecutableIsNamed(t *testing.T) {
	u := onPath(lab.AsUser(t), "~/bin")
	path := u.Write("~/bin/deploy", "echo deployed\n")
	u.Write("~/bin/id", "not the system's\n")
	for _, command := range []string{"deploy", path} {
		u.Run("sandbox", "--", command).Exits(127).Says("is not executable", "chmod +x "+path)
	}
	u.Run("sandbox", "--", "id", "-u").OK().Prints("1000\n").Omits("left out")
	u.Sh("sed -i '1i #!/bin/sh' ~/bin/deploy; chmod +x ~/bin/deploy").OK()
	u.Run("sandbox", "--", "deploy").OK().Prints("deployed\n").Omits("left out")
}

func TestCompilerWithArgumentsPasses(t *testing.T) {
	u := onPath(lab.AsUser(t), "~/bin")
	u = u.With("CC=" + u.Write("~/bin/mycc", "#!/bin/sh\necho mycc $*\n") + " -m64 --sysroot=/usr/")
	sameInside(t, u, "$CC").Prints("mycc -m64 --sysroot=/usr/\n")
	u.With("CXX=" + u.Write("~/else/c++", "#!/bin/sh\n") + " -m64").Sandbox("echo $CXX").OK().Prints("\n").
		Says(`else/c++" is left out of CXX`)
}

func TestWildcardOnTheClassPathIsNamed(t *testing.T) {
	u := lab.AsUser(t)
	jars := u.Mkdir("~/jars")
	u = u.With("CLASSPATH=" + jars + "/*")
	u.Sandbox("printenv CLASSPATH").Fails().Says(`jars" is left out of CLASSPATH`)
	sameInside(t, u, "printenv CLASSPATH", "--tool", jars)
}

func TestImageWhoseHomeIsALink(t *testing.T) {
	u := lab.AsUser(t)
	image := saveImage(t, u, "~/image.tar", busyboxImage(t, layer(t, "var/home/", "home->var/home")))
	u.Sandbox("echo ran", "--image", image).Exits(ownError).Says("--ephemeral-home")
	u.Sandbox("echo ran", "--image", image, "--ephemeral-home").OK().Prints("ran\n")
}

func TestImageForOtherPlatformsNamesThem(t *testing.T) {
	u := lab.AsUser(t)
	r := serveRegistry(t, u)
	other := v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "s390x"}}
	to, err := name.ParseReference(r.direct + "/task:1")
	lab.Check(t, err)
	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: empty.Image, Descriptor: other})
	lab.Check(t, remote.WriteIndex(to, index))
	u.Sandbox("true", "--image", r.host+"/task:1").Exits(ownError).Says("it is for linux/s390x").Omits("DIR:TAG")
}
