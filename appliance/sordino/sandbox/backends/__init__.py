"""The kinds of sandbox that a site can choose."""
