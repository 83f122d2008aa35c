package docs

import (
	"strings"
	"testing"
)

// The README opens with a new user's path, which must take the sandbox from something due to nothing due.
func TestTheFirstCommandsOfTheREADMELeaveNothingDue(t *testing.T) {
	d := newDesk(t)
	isDue := func() bool {
		list := d.command(t, "./aksrotate", "list", "--detailed-exitcode")
		output, _ := list.CombinedOutput()
		if code := list.ProcessState.ExitCode(); code != 0 && code != 2 {
			t.Fatalf("list exits %d:\n%s", code, output)
		}
		return list.ProcessState.ExitCode() == 2
	}
	if !isDue() {
		t.Fatal("nothing is due to begin with")
	}

	// With no terminal there is nobody to answer the question.
	d.shell(t, strings.ReplaceAll(blocks(read(t, "README.md"), "sh")[0], "aksrotate rotate ", "aksrotate rotate --yes "))

	if isDue() {
		t.Error("something is still due")
	}
}
