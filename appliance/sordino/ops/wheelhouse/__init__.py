"""Builds and checks the signed bundle that installs Sordino on a machine with no internet access."""
