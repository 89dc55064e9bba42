"""HTTP: one blueprint a protocol, and the process that serves them."""
