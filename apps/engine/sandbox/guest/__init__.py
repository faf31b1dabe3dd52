"""The harness, which runs inside WebAssembly. The host copies it and never imports it."""
