// Package suggest finds what a misspelt name was meant to be.
package suggest

import "strings"

// Closest returns the known name nearest to word, or "" if none is near.
func Closest(word string, known []string) string {
	best, limit := "", min(len(word)/3+1, 3)
	for _, name := range known {
		if len(word) > len(name)+limit+2 {
			continue
		}
		if d := distance(fold(word), fold(name)); d <= limit {
			best, limit = name, d-1
		}
	}
	return best
}

// Remedy proposes the nearest known name, or else lists them all.
func Remedy(word string, known []string) string {
	if name := Closest(word, known); name != "" {
		return "did you mean " + name + "?"
	}
	return "use one of " + strings.Join(known, ", ")
}

func fold(name string) string {
	return strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(name))
}

// distance counts the insertions, deletions and replacements that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
