"""hotlined.conf is read as people type it, and a mistake is reported with its line."""

import configparser
import re
import subprocess

import pytest

from support.programs import ROOT

pytestmark = pytest.mark.service


@pytest.fixture
def check(client, folder):
    def run(text, *options):
        path = folder / "hotlined.conf"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return subprocess.run(
            [client.build / "hotlined", *(options or ["--check-config"])],
            env=client.env | {"HOTLINE_CONFIG": path.name},
            capture_output=True,
            text=True,
            timeout=60,
        )

    return run


def settings(result):
    assert result.returncode == 0, result.stderr
    parser = configparser.ConfigParser()
    parser.read_string(result.stdout)
    return {
        f"always-on.{key}" if name == "always-on" else key: value
        for name, section in parser.items()
        for key, value in section.items()
    }


@pytest.mark.parametrize(
    "text",
    [
        "[limits]\nrecordings = 3\ndisk = 1536M\n[retention]\nage = 2w\n",
        "\ufeff[limits]\r\nrecordings=3\r\ndisk=1.5G\r\n\r\n[retention]\r\nage=14d",
        "\ufeff  [ Limits ]\n  RECORDINGS = 3\n  Disk\t=\t1.5 gib  \n[RETENTION]\n\tAge: 14 Days",
        "[limits] # ours\nrecordings = '3' ; few\ndisk = \" 1.5 GB \"\n[retention]\nage = 336h#x",
        "# old Mac\r[limits]\rrecordings\xa0=\xa03\rdisk = 1.5\xa0G\r[retention]\rage = 2w\r",
        f"# {'long ' * 100}\n"
        "[retention]\nage = 2 weeks\n[limits]\ndisk = 1.5g\n[limits]\nrecordings = 03",
    ],
)
def test_spellings_of_the_same_settings(check, text):
    changed = {"recordings": "3", "disk": "1536M", "age": "2w"}
    assert settings(check(text)) == settings(check("")) | changed


def test_what_is_printed_reads_back_as_the_same(check):
    first = check("[access]\ngroup=root\n[limits]\ndisk=Unlimited\nprobes=1\nfrequency=2.5 kHz")
    assert [settings(first)[key] for key in ("disk", "probes", "frequency")] == [
        "unlimited",
        "1",
        "2500Hz",
    ]
    assert check(first.stdout).stdout == first.stdout


def test_the_example_and_the_manual_give_the_defaults(check):
    defaults = settings(check(""))
    example = re.sub(r"^#(?=\w)", "", (ROOT / "systemd/hotlined.conf").read_text(), flags=re.M)
    assert settings(check(example)) == defaults

    manual = (ROOT / "man/hotlined.conf.5.scd").read_text()
    for text in (example, manual.replace("*", "")):
        listed = re.findall(r"^(\w+) = ", text.partition("# EXAMPLES")[0], re.M)
        assert listed == [key.removeprefix("always-on.") for key in defaults]


@pytest.mark.parametrize("section", ["always-on", "Always On", "ALWAYS_ON"])
def test_always_on_has_keys_of_its_own(check, section):
    text = f"[{section}]\nkeep = 24 Hours\nsize = 1.5g\nfrequency = 49 Hz\nrotate=AUTO\nowner = 7"
    changed = dict(keep="1d", size="1536M", frequency="49Hz", owner="7")
    assert settings(check(text)) == settings(check("")) | {
        f"always-on.{key}": value for key, value in changed.items()
    }


@pytest.mark.parametrize(
    "line, cause",
    [
        ("keep = 24", "keep takes a time with its unit"),
        ("keep = on", "keep takes a time with its unit"),
        ("size = 10K", "size must be at least 32M"),
        ("frequency = unlimited", "frequency cannot be above 100000"),
        ("owner = no-such-user", "there is no user 'no-such-user'"),
    ],
)
def test_a_mistake_in_always_on_is_named(check, line, cause):
    result = check(f"[always-on]\n{line}\n")
    assert result.returncode == 1 and f"hotlined.conf:2: {cause}" in result.stderr


@pytest.mark.parametrize(
    "text, message",
    [
        ("[limits]\n\ndisk = 500", "3: disk takes a size with its unit"),
        ("[limits]\ndisk = 1,5G", "2: disk takes a size"),
        ("[limits]\ndisk = 99999999999T", "2: disk takes a size"),
        ("[limits]\nfrequency = 10.000", "2: frequency takes a rate"),
        ("[limits]\nrecordings = 2.5", "2: recordings takes a whole number"),
        ("[limits]\nrecordings = -1", "2: recordings takes a whole number"),
        ("[limits]\nrecordings =", "2: recordings takes a whole number"),
        ("[limits]\nrecordings = 0", "2: recordings must be above zero"),
        ("[retention]\nage = 6m", "2: age takes a time with its unit"),
        ("[retention]\nage = 30", "2: age takes a time with its unit"),
        ("[limits]\nprobes = 1\nprobes = 2", "3: probes was already set on line 2"),
        ("[limits]\nrecording = 2", "2: there is no setting 'recording'"),
        ("# none\nage = 3d", "2: age belongs under [retention]"),
        ("[limit]\ndisk = 1G", "2: disk belongs under [limits]"),
        ("[limits]\ndisk 1G\nprobes = x", "2: expected [section] or key = value"),
        ("[limits\ndisk = 1G", "1: expected [section] or key = value"),
        ("[limits]\r\n\r\ndisk = " + "1" * 300, "3: the line is too long"),
        ("\n[access]\ngroup = no-such-group", "3: there is no group 'no-such-group'"),
    ],
)
def test_a_mistake_is_reported_with_its_line(check, text, message):
    result = check(text)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"hotlined: hotlined.conf:{message}" in result.stderr


def test_a_file_in_utf16_is_refused(check):
    assert "Save it as UTF-8" in check("[limits]\n".encode("utf-16")).stderr


@pytest.mark.root
def test_no_daemon_starts_with_a_mistake_or_a_missing_file(check, client):
    assert "hotlined.conf:1:" in check("disk = 1G", "").stderr
    for path, message in (("hotlined.conf", "hotlined.conf:1:"), ("gone", "cannot read gone")):
        result = client.run("record", "--", "true", env={"HOTLINE_CONFIG": path}, status=1)
        assert message in result.stderr
