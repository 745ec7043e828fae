"""The schema-migration study: what reusing knowledge as text, as code, or on a cheaper model is worth."""
