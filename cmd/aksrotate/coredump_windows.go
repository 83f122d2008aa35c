package main

// disableCoreDumps has nothing to do: on Windows only an administrator can turn crash dumps on.
func disableCoreDumps() {}
