"""The `fedpca` command. Commands parse and print, and import the library only when they run."""
