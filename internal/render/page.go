package render

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/fatih/color"
	"github.com/mitchellh/go-wordwrap"
)

// page collects text for one stream.
type page struct {
	stream stream
	text   strings.Builder
}

// item writes text after a marker, with wrapped and further lines indented to match. Only the marker is coloured.
// A line that starts with a space is something to copy, and is never wrapped.
func (p *page) item(marker, text string, attributes ...color.Attribute) {
	indent := strings.Repeat(" ", utf8.RuneCountInString(marker))
	lead := p.stream.paint(clean(marker), attributes...)
	for paragraph := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		paragraph = clean(paragraph)
		if columns := p.stream.width() - len(indent) - 1; columns > 10 && !strings.HasPrefix(paragraph, " ") {
			paragraph = wordwrap.WrapString(paragraph, uint(columns))
		}
		for line := range strings.SplitSeq(paragraph, "\n") {
			p.text.WriteString(strings.TrimRight(lead+line, " ") + "\n")
			lead = indent
		}
	}
}

func (p *page) line(format string, args ...any) { p.item("", fmt.Sprintf(format, args...)) }

func (p *page) gap() {
	if p.text.Len() > 0 {
		p.text.WriteString("\n")
	}
}

func (p *page) heading(format string, args ...any) {
	p.gap()
	p.text.WriteString(p.stream.paint(clean(fmt.Sprintf(format, args...)), color.Bold) + "\n")
}

func (p *page) flush() error {
	if p.text.Len() == 0 {
		return nil
	}
	_, err := fmt.Fprint(p.stream, p.text.String())
	p.text.Reset()
	return err
}
