"""The Python in the manual runs."""

import re

from drain.processes import EXAMPLES
from k8s_grace_drain import Drain


def test_the_examples_on_the_page_run(monkeypatch):
    monkeypatch.setenv("POD_IP", "127.0.0.1")
    monkeypatch.setenv("NACOS_PASSWORD", "hunter2")
    text = (EXAMPLES.parent / "docs/drain.md").read_text()
    names = {}
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, names)
        assert isinstance(names["app"], Drain)
        # Now, while `app` has no registry: later examples name servers that do not exist.
        for name in [name for name in names if name.startswith("test_")]:
            names.pop(name)()
