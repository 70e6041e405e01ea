# No overheads and no clock: a wait ends at the instant that its flag arrives.
{}
