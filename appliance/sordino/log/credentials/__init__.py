"""Finds credentials in text, so that they can be withheld, masked or refused. It needs no extra."""
