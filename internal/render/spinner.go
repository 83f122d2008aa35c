package render

import (
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/briandowns/spinner"

	"github.com/aksrotate/aksrotate/internal/rotate"
	"github.com/aksrotate/aksrotate/internal/words"
)

func (t *Terminal) spins() bool { return t.options.Progress == ProgressAuto && t.err.file != nil }

func (t *Terminal) spin() {
	state := &t.progress
	if state.spinner == nil {
		state.spinner = spinner.New(spinner.CharSets[9], 100*time.Millisecond, spinner.WithWriterFile(t.err.file), spinner.WithHiddenCursor(false))
		// The default is white, which a light background hides. The library itself honours NO_COLOR.
		_ = state.spinner.Color("reset")
		defer state.spinner.Start()
	}
	event, elapsed := state.current, t.now().Sub(state.stepStart)
	event.Left = state.left(t.now())
	state.spinner.Lock()
	defer state.spinner.Unlock()
	// The width is read for each frame, as the window may have been resized.
	state.spinner.PreUpdate = func(s *spinner.Spinner) {
		// The library erases as many rows as it thinks it wrote, and counts bytes as columns.
		// So its glyphs are ASCII, and no line may come near the edge.
		width := t.err.width() - 3
		lines := spinnerLines(event, elapsed, width)
		if runtime.GOOS == "windows" {
			// There it only writes over the row that it is on.
			lines = []string{fmt.Sprintf("%-*s", width, lines[0])}
		}
		s.Suffix = strings.Join(lines, "\n")
	}
}

func (t *Terminal) stopSpinner() {
	if t.progress.spinner != nil {
		t.progress.spinner.Stop()
		t.progress.spinner = nil
	}
}

// spinnerLines has the activity and the first things that it waits for, each in at most width bytes.
func spinnerLines(event rotate.Event, elapsed time.Duration, width int) []string {
	const mostReasons = 3
	clock := fmt.Sprintf(" (%s)", elapsed.Round(time.Second))
	if event.Left > 0 {
		clock = fmt.Sprintf(" (%s, about %s left)", elapsed.Round(time.Second), words.Duration(event.Left))
	}
	lines := []string{words.Shortened(clean(" "+headline(event)), width-len(clock)) + clock}
	for _, reason := range event.Waiting[:min(len(event.Waiting), mostReasons)] {
		lines = append(lines, words.Shortened(clean("    "+reason), width))
	}
	return lines
}
