"""The part of DEL that depends on the structure: the protocol, and the library's oracle."""
