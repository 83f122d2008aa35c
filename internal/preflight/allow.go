package preflight

import "github.com/aksrotate/aksrotate/internal/words"

// allowFlag quotes for the shell, as a workload's name can come from an ownerReference, which is free text.
func allowFlag(id, object string) string { return "--allow " + words.ForShell(id+"="+object) }
