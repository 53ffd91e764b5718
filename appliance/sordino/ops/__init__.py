"""Running a site: the wheelhouse, advisories, doctor, gc, backups, exports and tokens."""
