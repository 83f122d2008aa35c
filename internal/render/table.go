package render

import (
	"slices"
	"strings"
)

// table writes rows under a header, aligned or as a Markdown table.
func (p *page) table(header []string, rows [][]string) {
	if !p.markdown {
		cleaned := convert(rows, func(row []string) []string { return convert(row, func(text string) string { return cell(text) }) })
		p.text.WriteString(align(header, cleaned))
		return
	}
	// A bar ends the cell even inside a code span.
	line := func(cells []string) string {
		return "| " + strings.Join(convert(cells, func(text string) string { return strings.ReplaceAll(inline(text), "|", `\|`) }), " | ") + " |\n"
	}
	p.gap()
	p.text.WriteString(line(header) + "|" + strings.Join(slices.Repeat([]string{"---"}, len(header)), "|") + "|\n")
	p.text.WriteString(strings.Join(convert(rows, line), "") + "\n")
}
