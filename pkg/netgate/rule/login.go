package rule

// Login says where an OAuth login may be used. It holds no token.
type Login struct {
	Name string `json:"name"`
	// Issuer grants its tokens, at TokenPath.
	Issuer    Target `json:"issuer"`
	TokenPath string `json:"tokenPath"`
	// Hosts get its access token, with the requests that Uses admit.
	Hosts []Target `json:"hosts"`
	Uses  []Rule   `json:"uses"`
	// New says that the login is yet to be made.
	New bool `json:"new,omitempty"`
}
