"""Reading fields, wording messages, and the settings. Nothing here knows what a Pod is."""
