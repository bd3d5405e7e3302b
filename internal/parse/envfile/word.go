package envfile

import (
	"errors"
	"strconv"
	"strings"
)

// readWord takes the quoting off the shell word at the start of text. Dollars and backquotes stay as they are.
func readWord(text string) (word, rest string, err error) {
	var out strings.Builder
	for text != "" && !strings.ContainsAny(text[:1], " \t\n;") {
		closed := true
		switch {
		case text[0] == '\'':
			var quoted string
			quoted, text, closed = strings.Cut(text[1:], "'")
			out.WriteString(quoted)
		case text[0] == '"':
			text, closed = readQuoted(&out, text[1:], '"', doubleQuotedEscape)
		case strings.HasPrefix(text, "$'"):
			text, closed = readQuoted(&out, text[2:], '\'', ansiEscape)
		case text[0] == '\\' && len(text) > 1:
			out.WriteString(strings.TrimPrefix(text[1:2], "\n"))
			text = text[2:]
		default:
			out.WriteByte(text[0])
			text = text[1:]
		}
		if !closed {
			return "", "", errors.New("has a quote that is never closed")
		}
	}
	return out.String(), text, nil
}

// readQuoted copies text up to a closing quote. escape reads what follows from a backslash.
func readQuoted(out *strings.Builder, text string, quote byte, escape func(string) (string, string)) (rest string, closed bool) {
	for text != "" {
		piece, after := text[:1], text[1:]
		if text[0] == quote {
			return after, true
		}
		if text[0] == '\\' && after != "" {
			piece, after = escape(text)
		}
		out.WriteString(piece)
		text = after
	}
	return "", false
}

func doubleQuotedEscape(text string) (piece, rest string) {
	if strings.ContainsAny(text[1:2], "\"\\$`\n") {
		return strings.TrimPrefix(text[1:2], "\n"), text[2:]
	}
	return text[:2], text[2:]
}

func ansiEscape(text string) (piece, rest string) {
	if text[1] == '"' {
		return `"`, text[2:]
	}
	r, multibyte, rest, err := strconv.UnquoteChar(text, '\'')
	switch {
	case err != nil:
		return text[:2], text[2:]
	case multibyte:
		return string(r), rest
	}
	return string([]byte{byte(r)}), rest
}
