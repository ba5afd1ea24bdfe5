"""k8s-grace-certs issue, and a webhook that follows mounted files."""

import base64
import subprocess
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives import serialization

from k8s_grace_certs.files import issue_into
from k8s_grace_certs.issuing import new_authority, new_serving_pair
from k8s_grace_certs.serving import BadPair, Mounted
from k8s_grace_certs.trust import ClientConfig
from support.programs import need, ours, wait_for
from support.webhook import started


def issue(*flags):
    return subprocess.run(
        [ours("k8s-grace-certs"), "issue", *flags], capture_output=True, text=True
    )


def test_openssl_accepts_what_is_issued_for_each_name_and_no_other(tmp_path):
    def verifies(*check):
        strictly = [need("openssl"), "verify", "-x509_strict", "-purpose", "sslserver", *check]
        files = ["-CAfile", directory / "ca.crt", directory / "tls.crt"]
        return subprocess.run([*strictly, *files], capture_output=True).returncode == 0

    directory = tmp_path / "new/certs"
    assert not issue(
        "--dir", directory, "--name", "a.b.svc", "10.0.0.1", "--name", "::1"
    ).returncode
    assert verifies("-verify_hostname", "a.b.svc")
    assert verifies("-verify_ip", "10.0.0.1")
    assert verifies("-verify_ip", "::1")
    assert not verifies("-verify_hostname", "c.b.svc")
    modes = {path.name: path.stat().st_mode & 0o777 for path in directory.iterdir()}
    assert modes == {"ca.crt": 0o644, "tls.crt": 0o644, "tls.key": 0o600}


@pytest.mark.parametrize("name", ["", "https://a.svc", "a.svc:443", "a b", "bücher.example"])
def test_a_bad_name_is_refused_and_the_old_files_stay(tmp_path, name):
    issue_into(tmp_path, ["localhost"])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = issue("--dir", tmp_path, "--name", name)
    assert (done.returncode, repr(name) in done.stderr) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_file_in_place_of_the_directory_is_named(tmp_path):
    (tmp_path / "file").touch()
    done = issue("--dir", tmp_path / "file", "--name", "localhost")
    assert (done.returncode, str(tmp_path / "file") in done.stderr) == (2, True)


def test_a_new_pair_is_served_with_no_restart_and_a_bad_one_is_not(tmp_path):
    def mount(name):
        """As the kubelet does, by replacing a link."""
        (tmp_path / "next").symlink_to(name)
        (tmp_path / "next").replace(tmp_path / "certs")
        return (tmp_path / name / "tls.crt").read_text()

    for name in ("first", "bad", "second"):
        issue_into(tmp_path / name, ["127.0.0.1"])
    (tmp_path / "bad/tls.key").write_bytes((tmp_path / "second/tls.key").read_bytes())
    first = mount("first")
    with started(tmp_path, "--cert-dir", "certs") as server:
        wait_for(server.is_ready, "the webhook")
        mount("bad")
        wait_for(
            lambda: server.metric("k8s_grace_errors_total", cause="certificates") > 1, "errors"
        )
        assert server.served_certificate() == first
        assert server.is_ready()
        assert server.log.read_text().count("is not the unencrypted key") == 1
        second = mount("second")
        wait_for(lambda: server.served_certificate() == second, "the new pair")


def bad_pairs():
    authority = new_authority()
    good = new_serving_pair(authority, ["localhost"])
    expired = new_serving_pair(authority, ["localhost"], timedelta(minutes=-1))
    locked = good.key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"password"),
    )
    return {
        "empty": (b"", b"", "not a PEM certificate"),
        "cut short": (good.certificate_pem[:200], good.key_pem, "not a PEM certificate"),
        "swapped": (good.key_pem, good.certificate_pem, "not a PEM certificate"),
        "encrypted": (good.certificate_pem, locked, "unencrypted key"),
        "expired": (expired.certificate_pem, expired.key_pem, "expired on"),
    }


@pytest.mark.parametrize("kind", bad_pairs())
def test_what_is_wrong_with_a_pair_is_named(tmp_path, kind):
    certificate, key, cause = bad_pairs()[kind]
    (tmp_path / "tls.crt").write_bytes(certificate)
    (tmp_path / "tls.key").write_bytes(key)
    with pytest.raises(BadPair, match=cause):
        Mounted(tmp_path)


def test_an_rsa_pair_saved_on_windows_is_served(tmp_path):
    request = [need("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=a"]
    files = ["-keyout", "tls.key", "-out", "tls.crt"]
    subprocess.run([*request, *files], cwd=tmp_path, check=True, capture_output=True)
    clean = (tmp_path / "tls.crt").read_text()
    for path in tmp_path.glob("tls.*"):
        path.write_text(path.read_text().strip(), encoding="utf-8-sig", newline="\r\n")
    with started(tmp_path, "--cert-dir", tmp_path) as server:
        wait_for(server.is_ready, "the webhook")
        assert server.served_certificate() == clean


def test_it_stops_being_ready_when_its_certificate_expires(tmp_path):
    issue_into(tmp_path, ["127.0.0.1"])
    with started(tmp_path, "--cert-dir", tmp_path) as server:
        wait_for(server.is_ready, "the webhook")
        brief = new_serving_pair(new_authority(), ["127.0.0.1"], timedelta(seconds=6))
        (tmp_path / "tls.key").write_bytes(brief.key_pem)
        (tmp_path / "tls.crt").write_bytes(brief.certificate_pem)
        wait_for(lambda: "expired on" in server.http.get("/healthz/ready").text, "the expiry")
        assert server.metric("k8s_grace_ready") == 0
        expiry = server.metric(
            "k8s_grace_certificate_expiry_timestamp_seconds", certificate="serving"
        )
        assert expiry == brief.certificate.not_valid_after_utc.timestamp()


def test_a_pair_that_the_api_server_would_refuse_is_not_taken(tmp_path):
    def mount(pair):
        (tmp_path / "tls.crt").write_bytes(pair.certificate_pem)
        (tmp_path / "tls.key").write_bytes(pair.key_pem)
        return pair.certificate

    authority = new_authority()
    good = mount(new_serving_pair(authority, ["a.svc"]))
    mounted = Mounted(
        tmp_path, ClientConfig("a.svc", [new_authority().certificate, authority.certificate])
    )
    for signer, name, cause in (authority, "b.svc", "mismatch"), (new_authority(), "a.svc", ""):
        mount(new_serving_pair(signer, [name]))
        with pytest.raises(BadPair, match=f"would refuse tls.crt: .*{cause}"):
            mounted.refresh()
        assert mounted.presented.certificate == good
    bundle = base64.b64encode(authority.certificate_pem).decode()
    flags = ["--port=0", "--cert-dir", tmp_path, "--cert-name=a.svc", "--ca-bundle", bundle]
    done = subprocess.run(
        [ours("k8s-grace-webhook"), "serve", *flags], capture_output=True, timeout=60
    )
    assert (done.returncode, b"would refuse" in done.stderr) == (2, True)
