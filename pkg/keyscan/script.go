package keyscan

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// IsPlainCommand reports whether no word of a shell's command seems to be a key, or it has the [Waiver].
func IsPlainCommand(text string) bool {
	return strings.Contains(text, Waiver) || !InCommand(text) && !InURL(text) && isPlainScript(text, false)
}

// PlainStart returns a command up to the first word that may be a key, for a message or a pattern.
func PlainStart(text string) string {
	const longest = 1000 // each word costs a search of all before it
	end := 0
	for i := range min(len(text), longest) {
		// A word can be judged only once it is whole, a name by its value, and what is printed by where it goes.
		if text[i] != ' ' && text[i] != '=' {
			continue
		}
		if !IsPlainCommand(text[:i]) || !isPlainScript(text[:i]+" | next", false) {
			break
		}
		end = i + 1
	}
	return text[:end]
}

func isPlainScript(text string, isServer bool) bool {
	file, err := syntax.NewParser().Parse(strings.NewReader(strings.ReplaceAll(text, variable, "${v}")), "")
	if err != nil { // such as the beginning of a command, in a rule
		words := strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(maskVariables(text)))
		return len(suspectWords(words, isServer)) == 0
	}
	found := false
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Assign:
			found = found || node.Name != nil && mayBeKey(node.Name.Value, literal(node.Value), true)
		case *syntax.Stmt:
			found = found || len(suspectWords(wordsOf(node), isServer)) > 0 || isGivenPassword(node)
		case *syntax.BinaryCmd:
			found = found || node.Op == syntax.Pipe && echoesPassword(node.X)
		}
		return !found
	})
	return !found
}

// wordsOf returns the words of a simple command.
func wordsOf(s *syntax.Stmt) (words []string) {
	if call, isCall := s.Cmd.(*syntax.CallExpr); isCall {
		for _, word := range call.Args {
			words = append(words, literal(word))
		}
	}
	return words
}

// isGivenPassword reports whether a command's input is one, as in: sudo -S <<< SECRET.
func isGivenPassword(s *syntax.Stmt) bool {
	return slices.ContainsFunc(s.Redirs, func(r *syntax.Redirect) bool {
		return r.Op == syntax.WordHdoc && looksLikePassword(literal(r.Word)) ||
			looksLikePassword(strings.TrimSpace(literal(r.Hdoc)))
	})
}

// echoesPassword reports whether a command prints one, as in: echo SECRET | sudo -S.
func echoesPassword(s *syntax.Stmt) bool {
	words := wordsOf(s)
	return len(words) > 0 && isIn("echo printf", words[0]) && slices.ContainsFunc(words[1:], looksLikePassword)
}

// literal returns a word without its quotes, and with [variable] for each expansion.
func literal(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	var b strings.Builder
	for _, part := range word.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			b.WriteString(part.Value)
		case *syntax.SglQuoted:
			b.WriteString(part.Value)
		case *syntax.DblQuoted:
			b.WriteString(literal(&syntax.Word{Parts: part.Parts}))
		case *syntax.ParamExp:
			if part.Exp != nil && part.Exp.Word != nil && syntax.DefaultUnset <= part.Exp.Op &&
				part.Exp.Op <= syntax.DefaultUnsetOrNull {
				b.WriteString(literal(part.Exp.Word))
			} else {
				b.WriteString(variable)
			}
		default:
			b.WriteString(variable)
		}
	}
	return b.String()
}
