package keyscan

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// IsPlainCommand reports whether each word of a shell's command is known to be no key, or it has the [Waiver].
func IsPlainCommand(text string) bool {
	return strings.Contains(text, Waiver) || !InCommand(text) && !InURL(text) && isPlainScript(text)
}

func isPlainScript(text string) bool {
	file, err := syntax.NewParser().Parse(strings.NewReader(strings.ReplaceAll(text, variable, "${v}")), "")
	if err != nil {
		return false
	}
	isPlain := true
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Assign:
			isPlain = isPlain && (node.Name == nil || isPlainValue(node.Name.Value, literal(node.Value)))
		case *syntax.Stmt:
			isPlain = isPlain && len(unknownWords(wordsOf(node))) == 0
		case *syntax.BinaryCmd:
			isPlain = isPlain && (node.Op != syntax.Pipe || !echoesUnknown(node.X))
		}
		return isPlain
	})
	return isPlain
}

// wordsOf returns the words of a simple command, and then the text that it is given as its input.
func wordsOf(s *syntax.Stmt) (words []string) {
	call, isCall := s.Cmd.(*syntax.CallExpr)
	if !isCall {
		return nil
	}
	for _, word := range call.Args {
		words = append(words, literal(word))
	}
	for _, r := range s.Redirs {
		if r.Op == syntax.WordHdoc {
			words = append(words, "--", literal(r.Word))
		} else if r.Hdoc != nil {
			words = append(words, "--", strings.TrimSpace(literal(r.Hdoc)))
		}
	}
	return words
}

// echoesUnknown reports whether a command prints an unknown word, as in: echo SECRET | sudo -S.
func echoesUnknown(s *syntax.Stmt) bool {
	words := wordsOf(s)
	return len(words) > 0 && (words[0] == "echo" || words[0] == "printf") &&
		slices.ContainsFunc(words[1:], func(word string) bool { return !isPlainArgument("--", word) })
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
