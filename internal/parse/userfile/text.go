package userfile

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode turns a file as an editor saved it into text with LF line ends. Bytes that are not text stay as they are.
func Decode(data []byte) string {
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // Neither decoder has an error of its own.
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
}

// Unmarked drops the byte order mark that cat brings along, to a line when it joins files or to a variable that it fills.
func Unmarked(text string) string { return strings.TrimLeft(text, "\ufeff") }

// Text is Decode for a file that must be text throughout.
func Text(data []byte) (string, error) {
	text, number := Decode(data), 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return "", fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", number)
		}
	}
	return text, nil
}
