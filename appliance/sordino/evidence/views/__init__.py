"""Read-only folds over the log, as plain JSON values. Text comes as it was stored: whoever shows it escapes it."""
