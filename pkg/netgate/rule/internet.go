package rule

// Internet returns the rule @internet: every port of every public address, by any
// name. It is an allow rule only. The host, private ranges and metadata addresses
// stay closed, also to a name that resolves to them.
func Internet() Rule { return Rule{hosts: hosts{internet: true}, anyPort: true} }

const internetName = "@internet"
