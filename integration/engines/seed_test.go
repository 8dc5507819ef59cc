package engines

import (
	"fmt"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func testSeeding(t *testing.T, c cli) {
	c.Write("pi/settings.json", `{"theme": "dark"}`)
	c.Write("pi/models.json", `{"providers": {"lab": {"baseUrl": "http://a.test", "apiKey": "sk-made-up"}}}`)
	policy, asks := fmt.Sprintf("pi-dir = %q\n", c.Path("pi")), "--annotation aisb.agent=pi "
	if !c.annotations {
		policy, asks = policy+`agent = "pi"`, ""
	}
	setPolicy(t, policy)
	defer c.do("volume rm seeded")
	const script = "touch ~/.pi/agent/settings.json && cat ~/.pi/agent/*.json && " +
		"echo key=$PI_BRIDGE_LAB_API_KEY && " + fetch + "a.test"
	key := "key=sk-aisb-stand-in-"
	if c.name == "podman" { // it makes the network namespace itself
		key = "key=sk-made-up"
	}
	for _, home := range []string{
		"-v seeded:/h", "-v " + c.Mkdir("bound") + ":/h", "--tmpfs /h:mode=1777 --user 1234 --read-only",
	} {
		c.run(aisb+asks+"-e HOME=/h "+home, script).OK().
			Shows("dark", "xhigh", "${PI_BRIDGE_LAB_API_KEY}", key, lab.Hello("a.test"))
	}
	c.run(aisb+asks+"-e HOME=/h -v seeded:/h --user 1234", "true").NeverStarts().Says("/h/.pi", "chown -hR")
	c.run(aisb+asks+"--tmpfs /.pi", "cat /.pi/agent/settings.json").OK().Shows("dark") // the home of /etc/passwd
}

// The pause container lacks the key's variable, and must still agree on the rules.
func testSeedingAPod(t *testing.T, k cluster) {
	k.Write("pi/settings.json", `{"defaultProvider": "lab"}`)
	k.Write("pi/models.json", `{"providers": {"lab": {"baseUrl": "http://a.test", "apiKey": "$KEY"},
		"idle": {"baseUrl": "http://idle.test", "apiKey": "$UNSET"}}}`)
	setPolicy(t, fmt.Sprintf("pi-dir = %q", k.Path("pi")))
	k.create(pod{
		name: "seeded", annotations: "aisb.agent: pi", spec: "volumes: [{name: home, emptyDir: {}}]",
		app: "env: [{name: KEY, value: made-up}, {name: HOME, value: /h}], volumeMounts: [{name: home, mountPath: /h}]",
	})
	k.ready("seeded")
	k.exec("seeded", "cat /h/.pi/agent/*.json; "+fetch+"a.test; "+fetch+"b.test").Exits(1).
		Shows("xhigh", "$KEY", lab.Hello("a.test"))
}
