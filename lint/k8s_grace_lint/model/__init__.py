"""The data that passes from one stage to the next."""
