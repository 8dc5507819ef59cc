package agent

import (
	"net/url"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// issuer is a service's side of a subscription login.
type issuer struct {
	tokenURL string
	// hosts get the access token, with the requests in uses. Those that make a key are not among them.
	hosts, uses []string
}

var (
	anthropic = issuer{
		tokenURL: "https://platform.claude.com/v1/oauth/token",
		hosts:    []string{"api.anthropic.com:443"},
		uses: []string{
			"GET|HEAD api.anthropic.com:443/**", "POST api.anthropic.com:443/v1/messages/**",
			"POST api.anthropic.com:443/api/event_logging/**", "POST api.anthropic.com:443/api/eval/**",
		},
	}
	chatGPT = issuer{
		tokenURL: "https://auth.openai.com/oauth/token",
		hosts:    []string{"chatgpt.com:443"},
		uses: []string{
			"GET|POST chatgpt.com:443/backend-api/codex/responses/**", "GET chatgpt.com:443/backend-api/codex/**",
			"GET chatgpt.com:443/backend-api/wham/**", "POST chatgpt.com:443/backend-api/codex/analytics-events/**",
		},
	}
	openAI = issuer{
		tokenURL: "https://auth.openai.com/api/accounts/oauth/token",
		hosts:    []string{"api.openai.com:443"},
		uses:     []string{"GET|POST api.openai.com:443/v1/responses/**", "GET api.openai.com:443/v1/models/**"},
	}
)

// service is one login that an agent can have.
type service struct {
	issuer
	// name is what it is stored as.
	name string
	// key is where its tokens are in the agent's file of logins. If that holds only one, whole is set.
	key   string
	whole bool
}

// loginRow says how an agent logs in.
type loginRow struct {
	// args make it do so. If it has several services, the key of one follows.
	args []string
	// without are arguments of later runs. They turn off what would ask for more than the login is sent with.
	without []string
	// ports are where it waits for the browser.
	ports    []uint16
	services []service
	// In accountFile, if it has one, the key account describes the login, and onboarded keeps it from asking for another.
	accountFile, account, onboarded string
}

// rule describes the service to the gate.
func (s service) rule() (rule.Login, error) {
	address, err := url.Parse(s.tokenURL)
	if err != nil {
		return rule.Login{}, err
	}
	login := rule.Login{Name: s.name, Issuer: rule.Target{Name: address.Host, Port: 443}, TokenPath: address.Path}
	for _, host := range s.hosts {
		target, err := rule.ParseTarget(host)
		if err != nil {
			return login, err
		}
		login.Hosts = append(login.Hosts, target)
	}
	for _, use := range s.uses {
		parsed, err := rule.Parse(use)
		if err != nil {
			return login, err
		}
		login.Uses = append(login.Uses, parsed)
	}
	return login, nil
}
