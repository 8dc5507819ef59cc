package seed

// piHosts has the API of each provider that is built into pi, unless that depends on the account.
var piHosts = map[string]string{
	"anthropic":         "api.anthropic.com",
	"baseten":           "inference.baseten.co",
	"cerebras":          "api.cerebras.ai",
	"deepseek":          "api.deepseek.com",
	"fireworks":         "api.fireworks.ai",
	"google":            "generativelanguage.googleapis.com",
	"groq":              "api.groq.com",
	"huggingface":       "router.huggingface.co",
	"kimi-coding":       "api.kimi.com",
	"meta":              "api.meta.ai",
	"minimax":           "api.minimax.io",
	"minimax-cn":        "api.minimaxi.com",
	"mistral":           "api.mistral.ai",
	"moonshotai":        "api.moonshot.ai",
	"moonshotai-cn":     "api.moonshot.cn",
	"nvidia":            "integrate.api.nvidia.com",
	"openai":            "api.openai.com",
	"opencode":          "opencode.ai",
	"opencode-go":       "opencode.ai",
	"openrouter":        "openrouter.ai",
	"together":          "api.together.ai",
	"vercel-ai-gateway": "ai-gateway.vercel.sh",
	"xai":               "api.x.ai",
	"xiaomi":            "api.xiaomimimo.com",
	"zai":               "api.z.ai",
	"zai-coding-cn":     "open.bigmodel.cn",
}

// builtInEndpoint returns where pi sends the key of a provider that has no baseUrl, or "".
func builtInEndpoint(id string, provider Object) string {
	if piHosts[id] == "" || hasEndpoint(provider) || provider["apiKey"] == nil && provider["headers"] == nil {
		return ""
	}
	return "https://" + piHosts[id]
}
