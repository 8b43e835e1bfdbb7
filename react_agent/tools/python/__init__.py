"""The Python tool: its kernel, the sandbox round it, and the program that runs inside."""
