import argparse
import os

import pytest

from k8s_grace_engine.base import config
from k8s_grace_engine.base.settings import (
    SettingError,
    Settings,
    duration,
    for_namespace,
    for_pod,
    kube_version,
)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".git").mkdir()
    for name in [name for name in os.environ if name.startswith("K8S_GRACE_")]:
        monkeypatch.delenv(name)

    def loading(*flags):
        parser = argparse.ArgumentParser()
        config.add_flags(parser)
        return config.load(parser.parse_args(flags)).settings

    return loading


@pytest.mark.parametrize(("value", "seconds"), [(10, 10), (1.5, 2), (45.0, 45)])
def test_durations_that_toml_gives_as_numbers(value, seconds):
    assert duration(value) == seconds


@pytest.mark.parametrize("value", ["", True, "9" * 5000, "99999m"])
def test_what_is_no_duration(value):
    with pytest.raises(ValueError, match=r"seconds|week"):
        duration(value)


@pytest.mark.parametrize(
    "text", ["1.29", "v1.29.4", "v1.29.4-eks-036c24b", "1.29+", "v1.29.1+k3s1"]
)
def test_versions_as_vendors_write_them(text):
    assert kube_version(text) == (1, 29)


def test_later_sources_win(load, tmp_path, monkeypatch):
    assert load() == Settings(10, 15, 5, 5, 300, "auto")
    (tmp_path / "pyproject.toml").write_text("[tool.k8s-grace]\ndelay = 1\n")
    assert load().delay == 1
    (tmp_path / "k8s-grace.toml").write_text('delay = "2s"\nmax-grace = "10m"\n')
    assert (load().delay, load().max_grace) == (2, 600)
    monkeypatch.setenv("K8S_GRACE_DELAY", "3")
    assert load().delay == 3
    assert load("--delay", "4").delay == 4
    assert for_pod(load("--delay", "4"), {"k8s-grace/delay": "5"})[0].delay == 5


def test_the_file_is_found_from_a_subdirectory_and_as_windows_saves_it(load, tmp_path, monkeypatch):
    (tmp_path / "k8s-grace.toml").write_bytes("delay = 7\r\n".encode("utf-8-sig"))
    (tmp_path / "app").mkdir()
    (tmp_path / "app/pyproject.toml").write_text("[project]\nname = 'app'\n")
    monkeypatch.chdir(tmp_path / "app")
    assert load().delay == 7


@pytest.mark.parametrize(
    "text",
    [
        '[ tool . "k8s-grace" ]\ndelay = 1',
        "[tool]\nother = 2\nk8s-grace.delay = 1",
        "tool = {k8s-grace = {delay = 1}}",
    ],
)
def test_a_pyproject_may_spell_our_table_in_any_way(load, tmp_path, text):
    (tmp_path / "pyproject.toml").write_text(text)
    assert load().delay == 1


def test_the_variables_of_service_links_are_ignored(load, monkeypatch):
    monkeypatch.setenv("K8S_GRACE_PORT", "tcp://10.0.0.1:443")
    assert load() == Settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dealy = 3", "k8s-grace.toml: unknown setting 'dealy'; did you mean delay"),
        ("min_delay = 3", "did you mean min-delay"),
        ("delay = 'soon'", "k8s-grace.toml: delay cannot be 'soon'"),
        ("kube-version = 1.30", 'as text, such as "1.30"'),
        ("hook = 'native'\nkube-version = '1.29'", "a cluster below 1.30 refuses it"),
        ("delay = ", "k8s-grace.toml: Invalid value"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(load, tmp_path, text, message):
    (tmp_path / "k8s-grace.toml").write_text(text)
    with pytest.raises(SettingError, match=message):
        load()


def test_a_bad_variable_is_named(load, monkeypatch):
    monkeypatch.setenv("K8S_GRACE_MIN_DELAY", "x")
    with pytest.raises(SettingError, match="K8S_GRACE_MIN_DELAY cannot be 'x'"):
        load()


def test_annotations_past_max_grace_are_refused_but_may_trade_among_themselves():
    settings, refused = for_pod(Settings(), {"k8s-grace/delay": "290", "k8s-grace/margin": "1"})
    assert (settings.delay, settings.margin, list(refused)) == (10, 1, ["k8s-grace/delay"])
    settings, refused = for_pod(Settings(), {"k8s-grace/delay": "290", "k8s-grace/drain": "5"})
    assert (settings.delay, refused) == (290, {})


def test_a_namespace_stands_between_the_flags_and_the_pod():
    flags = Settings(delay=7, drain=8, margin=9)
    there, refused = for_namespace(flags, {"k8s-grace/delay": "1m", "k8s-grace/drain": "20s"})
    assert (there, refused) == (Settings(delay=60, drain=20, margin=9, delay_is_stated=True), {})
    assert for_pod(there, {"k8s-grace/drain": "3"})[0] == there._replace(drain=3)
    # What a Pod may not have falls back on the namespace's, not on the flag.
    assert for_pod(there, {"k8s-grace/delay": "290"})[0] == there


def test_a_namespace_cannot_set_what_is_the_operators_or_pass_max_grace():
    asked = {"k8s-grace/max-grace": "1000", "k8s-grace/delay": "500", "k8s-grace/drain": "soon"}
    settings, refused = for_namespace(Settings(), asked)
    assert settings == Settings()
    assert "max-grace is 300 s" in refused["k8s-grace/delay"]
    assert "cannot be 'soon'" in refused["k8s-grace/drain"]
