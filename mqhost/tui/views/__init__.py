"""The five views and the help. Each turns a `Scene` into lines, and keeps only where its cursors are."""
