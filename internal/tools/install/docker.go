package install

import (
	"fmt"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/aisb-runtime/aisb-runtime/internal/host/tomledit"
)

func editDocker(text string, o Options) (string, error) {
	if strings.TrimSpace(text) == "" { // which dockerd accepts
		if o.Uninstall {
			return text, nil
		}
		text = "{}\n"
	}
	root, err := parseJSON(text)
	if err != nil {
		return "", err
	}
	top, err := asObject(&root, "its top level", tomledit.Newline(text), "  ")
	if err != nil {
		return "", err
	}
	if o.Uninstall {
		err = removeFromDocker(top)
	} else {
		err = addToDocker(top, o)
	}
	return root.String(), err
}

func addToDocker(top object, o Options) error {
	// Given runtimeArgs, dockerd writes the whole command into a script, unquoted.
	for _, word := range append([]string{o.Binary}, o.Args...) {
		if len(o.Args) > 0 && strings.ContainsAny(word, " \t\n\"'\\$`;&|<>()*?[#") {
			return fmt.Errorf("dockerd would let a shell interpret %q\n"+
				"hint: use a name with no spaces or shell characters", word)
		}
	}
	runtimes, err := top.child("runtimes")
	if err != nil {
		return err
	}
	entry, err := runtimes.child(name)
	if err != nil {
		return err
	}
	entry.remove("runtimeType") // dockerd refuses it beside a path
	entry.member("path").Value = hujson.String(o.Binary)
	// With no flags the old ones stay: an upgrade must not drop the policy.
	if len(o.Args) > 0 {
		args := &hujson.Array{}
		for i, arg := range o.Args {
			args.Elements = append(args.Elements, hujson.Value{
				BeforeExtra: hujson.Extra(" ")[:min(i, 1)], Value: hujson.String(arg),
			})
		}
		entry.member("runtimeArgs").Value = args
	}
	return nil
}

func removeFromDocker(top object) error {
	if i := top.index("default-runtime"); i >= 0 && isString(top.Members[i].Value, name) {
		return errIsDefault(`"default-runtime"`)
	}
	i := top.index("runtimes")
	if i < 0 {
		return nil
	}
	if runtimes, ok := top.Members[i].Value.Value.(*hujson.Object); ok {
		if (object{Object: runtimes}).remove(name) && len(runtimes.Members) == 0 {
			top.remove("runtimes")
		}
	}
	return nil
}
