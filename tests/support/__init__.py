"""What the tests of more than one file share. What bench/ uses too is in tools/."""
