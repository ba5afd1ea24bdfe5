"""The rules and budget that the linter and the webhook share. Internal: no name here is public."""
