"""What every other part uses: the shared types, files, processes, binaries and platforms."""
