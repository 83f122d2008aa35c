package azure

// Earlier names, until their callers have switched.
const SignIn = Unauthenticated

// MeaningOf is ClassOf.
func MeaningOf(err error) ErrorClass { return ClassOf(err) }
