"""A stand-in for OpenOPC, with the names and behaviour that the adapter meets. docs/openopc.md names the revisions."""
