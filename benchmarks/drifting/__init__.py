"""The River components beside River's own, on streams that change."""
