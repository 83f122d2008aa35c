package render

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/fatih/color"
	"github.com/mitchellh/go-wordwrap"
)

// page collects text for one stream, plain or as Markdown. Its methods make any text safe to print.
type page struct {
	stream            stream
	markdown, details bool
	text              strings.Builder
}

// item writes text after a marker, with wrapped and further lines indented to match. Only the marker is coloured.
// A line that starts with a space is something to copy, and is never wrapped. So a message from the
// cluster or Azure goes through [clean] first, or its line breaks could make part of it pass for a command.
func (p *page) item(marker, text string, attributes ...color.Attribute) {
	switch {
	case !p.markdown:
		p.wrap(p.stream.paint(clean(marker), attributes...), utf8.RuneCountInString(marker), text)
	case strings.HasPrefix(marker, " "):
		p.bullet(0, marker, text)
	default:
		p.paragraph(marker, text)
	}
}

// bullet writes an entry of a list, at a depth from 0.
func (p *page) bullet(depth int, label, text string, attributes ...color.Attribute) {
	if p.markdown {
		p.listItem(depth, "-", blocks(label, text))
		return
	}
	p.item(strings.Repeat("  ", depth+1)+label, text, attributes...)
}

// named writes an entry of a list that says one thing about some objects.
func (p *page) named(depth int, names []string, text string, attributes ...color.Attribute) {
	list := clean(strings.Join(names, ", "))
	if text != "" {
		list += ": " + clean(text)
	}
	if p.markdown {
		p.bullet(depth, "", list)
		return
	}
	// Further lines are indented, so that each entry's start stands out.
	margin := strings.Repeat("  ", depth+1)
	if len(attributes) > 0 {
		margin = margin[2:] + p.stream.paint("! ", attributes...)
		p.wrap(margin, 2*depth+2, list)
		return
	}
	p.wrap(margin, 2*depth+4, list)
}

const noBreakSpace = "\u00a0"

// unbroken keeps a few words on one line. They are printed with ordinary spaces.
func unbroken(text string) string { return strings.ReplaceAll(text, " ", noBreakSpace) }

// wrap writes text after a lead that is ready to print, and indents further lines by that many columns.
func (p *page) wrap(lead string, columns int, text string) {
	indent := strings.Repeat(" ", columns)
	for paragraph := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		paragraph = clean(paragraph)
		if width := p.stream.width() - columns - 1; width > 10 && !strings.HasPrefix(paragraph, " ") {
			paragraph = wordwrap.WrapString(paragraph, uint(width))
		}
		for line := range strings.SplitSeq(paragraph, "\n") {
			p.text.WriteString(strings.TrimRight(lead+strings.ReplaceAll(line, noBreakSpace, " "), " ") + "\n")
			lead = indent
		}
	}
}

func (p *page) line(format string, args ...any) { p.item("", clean(fmt.Sprintf(format, args...))) }

func (p *page) gap() {
	if p.text.Len() > 0 && !strings.HasSuffix(p.text.String(), "\n\n") {
		p.text.WriteString("\n")
	}
}

func (p *page) title(format string, args ...any) { p.headline("## ", fmt.Sprintf(format, args...)) }

func (p *page) heading(format string, args ...any) { p.headline("### ", fmt.Sprintf(format, args...)) }

func (p *page) headline(level, text string) {
	p.gap()
	if p.markdown {
		p.text.WriteString(level + inline(text) + "\n\n")
		return
	}
	p.text.WriteString(p.stream.paint(clean(text), color.Bold) + "\n")
}

// preformatted keeps the columns of what write adds. In Markdown that takes a code block.
func (p *page) preformatted(language string, write func(*page)) {
	if !p.markdown {
		write(p)
		return
	}
	plain := &page{details: p.details}
	write(plain)
	p.gap()
	p.text.WriteString(fenced(language, plain.text.String()) + "\n\n")
}

func (p *page) flush() error {
	if p.text.Len() == 0 {
		return nil
	}
	_, err := fmt.Fprint(p.stream, p.text.String())
	p.text.Reset()
	return err
}
