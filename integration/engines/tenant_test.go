package engines

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// profiles is the configuration of a host whose tenants choose by annotation.
const profiles = `
ceiling = [".a.test"]

[profile.partner]
selectable = true
allow = ["b.test"]

[profile.admin]
allow = ["b.test"]

[profile.theirs]
selectable = true
namespaces = ["other"]
allow = ["b.test"]
`

// An overreach is an annotation that must stop a container, and what the error says.
type overreach struct{ key, value, says string }

var (
	// beyondAnyTenant are refused with no configuration at all.
	beyondAnyTenant = []overreach{
		{"aisb.net", "full", "full"},
		{"aisb.mount", "/etc:/host", "aisb.mount"},
		{"aisb.secret", "TOKEN=a.test", "no rule allows"},
		{"aisb.no-gate", "true", "aisb.no-gate"},
		{"aisb.host-port", "22", "aisb.host-port"},
		{"aisb.insecure-keep-root", "true", "aisb.insecure-keep-root"},
		{"aisb.allow", "127.0.0.1:80", "127.0.0.1"},
		{"aisb.allow", lab.HostAddr + ":*", lab.HostAddr},
		{"aisb.allow", "0.0.0.0/0:80", "0.0.0.0/0"},
		{"aisb.alow", "a.test", "allow"},
	}
	// beyondProfiles are refused under profiles.
	beyondProfiles = []overreach{
		{"aisb.allow", "b.test", "ceiling"},
		{"aisb.profile", "admin", "selectable"},
		{"aisb.profile", "theirs", "namespace"},
	}
)

var annotationTests = []cliTest{
	{"annotations", testAnnotations},
	{"profiles", testProfiles},
	{"host by name", testHostByName},
	{"secret", testSecret},
	{"join with annotations", testJoinWithAnnotations},
}

func (c cli) refuses(attempts []overreach) {
	for _, a := range attempts {
		c.run(aisb+"--annotation '"+a.key+"="+a.value+"'", "echo ran").NeverStarts().Says(a.says)
	}
}

func testAnnotations(t *testing.T, c cli) {
	c.run(aisb+"--annotation aisb.allow=a.test", fetch+"a.test; "+fetch+"b.test").Exits(1).Prints(lab.Hello("a.test"))
	unheard(t, "b.test")
	c.run(aisb+"--annotation aisb.timeout=1", "sleep 86400").Fails()
	c.refuses(beyondAnyTenant)
}

func testProfiles(t *testing.T, c cli) {
	setPolicy(t, profiles)
	c.run(aisb+"--annotation aisb.allow=www.a.test", fetch+"www.a.test").OK()
	c.run(aisb+"--annotation aisb.profile=partner", fetch+"b.test").OK()
	c.refuses(beyondProfiles)
	c.run(aisb+"--annotation aisb.profile=theirs --annotation io.kubernetes.cri.container-type=container "+
		"--annotation io.kubernetes.cri.sandbox-namespace=other", "echo ran").NeverStarts().Says("containerd does not say")
}

// The gate lives in the container's namespace, to which the host is just another machine.
func testHostByName(t *testing.T, c cli) {
	target := "self.a.test:" + lab.ServeOnHost(t, lab.HostAddr)
	c.run(runc, fetch+target).OK()
	lab.Seen()
	c.run(aisb+"--annotation aisb.allow="+target, fetch+target).Exits(1)
	if seen := lab.Seen().Of(lab.TCP); len(seen) > 0 {
		t.Errorf("the host saw %v", seen)
	}
}
