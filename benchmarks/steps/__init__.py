"""The parts of each benchmark that set up an installation, or run inside one."""
