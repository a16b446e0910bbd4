"""What `gate.read` can be asked. A query picks records through a `ChartReader`: it decrypts and logs nothing."""
