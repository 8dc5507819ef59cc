package rule

import "testing"

func FuzzTarget(f *testing.F) {
	for _, s := range []string{
		"A.test.:8080", "[::ffff:192.0.2.1]:80", "https://bücher.test/x", "0x7f.1", "a.test:0", "a..test",
	} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		for _, parse := range []func(string) (Target, error){ParseTarget, ParseAuthority} {
			target, err := parse(s)
			if err != nil {
				continue
			}
			target.Port = max(target.Port, 1)
			if again, err := ParseAuthority(target.String()); err != nil || again != target {
				t.Errorf("%q is %v, which reads back as %v, %v", s, target, again, err)
			}
		}
	})
}
