"""The type checker: from expanded forms to IR."""
