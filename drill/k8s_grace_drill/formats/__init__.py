"""The verdict as text, as JSON and as a page. Each format has a `render`."""
