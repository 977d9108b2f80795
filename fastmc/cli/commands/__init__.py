"""One file for each command. Each file defines a `COMMAND`, which `fastmc.cli` lists."""
