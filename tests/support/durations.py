"""The one grammar of durations, as examples. Every reader of a setting is tested against these."""

SECONDS = {
    "0": 0,
    "10": 10,
    "010": 10,
    "45.0": 45,
    "0.5": 0.5,
    "10s": 10,
    "2.25s": 2.25,
    "2m": 120,
    "1.5m": 90,
    "4.15m": 249,
    " 7\n": 7,  # as a file in a ConfigMap or Secret gives it
}
REFUSED = ["-1", "+1", "1.", ".5", "1,5", "1e1", "1h", "500ms", "1m30s", "10 s", "10S", "ten"]
REFUSED += ["inf", "0x10", "1_0", "\u0661", "1234567890"]
