"""The `commits` of sordino.yaml: what the commits that land look like."""

from .yamlfile import Model


class Commits(Model):
    sign_off: bool = False
