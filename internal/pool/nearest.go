package pool

import (
	"strings"

	"github.com/agext/levenshtein"
)

// Nearest returns the candidate that a mistyped word most likely stands for, or "".
func Nearest(word string, candidates []string) string {
	best, bestDistance := "", min(len(word)/3+1, 4)
	for _, candidate := range candidates {
		// The distance costs time for each letter, and a word from a file may be huge.
		if len(word) >= len(candidate)+bestDistance {
			continue
		}
		if distance := levenshtein.Distance(strings.ToLower(word), strings.ToLower(candidate), nil); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}
