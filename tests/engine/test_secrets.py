"""The secret scanner. Values are built here, so that the repository holds nothing that looks like a credential."""

import base64
import json
import random
import string
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest
from stdnum import iban, luhn
from stdnum.es import dni, nie
from stdnum.fr import nir
from stdnum.gb import nhs
from stdnum.it import codicefiscale
from stdnum.nl import bsn

from sordino.engine.gates.secrets import KINDS, Finding, Scanner, scanner


def drawn(count, seed=0, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(seed).choices(alphabet, k=count))


def pem(*rows):
    label = "PRIVATE KEY"
    return "\n".join([f"-----BEGIN {label}-----", *(drawn(64, row) for row in rows), f"-----END {label}-----"])


def with_luhn(digits):
    return digits + luhn.calc_check_digit(digits)


def completed(module, start, ends=string.digits):
    return next(start + end for end in ends if module.is_valid(start + end))


def found(data, allow=(), path="notes.txt", old=""):
    return Scanner(allow).added(path, old.encode(), data if isinstance(data, bytes) else data.encode())


TOKEN = "ghp_" + drawn(36)
PASSWORD = drawn(9, 1) + "!7"
CARD = with_luhn("4" + drawn(14, 2, string.digits))
ACCOUNT = drawn(18, 3, string.digits)
IBAN = "DE" + iban.calc_check_digits("DE00" + ACCOUNT) + ACCOUNT
SSN = "-".join(["5" + drawn(2, 4, "123456"), "41", drawn(4, 5, "123456789")])
DOMAIN = drawn(9, 6, string.ascii_lowercase) + ".de"
ADDRESS = "billing@" + DOMAIN
JWT = ".".join([*(base64.urlsafe_b64encode(b'{"alg":"%d"}' % n).decode() for n in (25, 26)), drawn(43)])
SAMPLES = {
    "private_key": pem(1, 2),
    "token": TOKEN,
    "password": f'password = "{PASSWORD}"',
    "card": CARD,
    "iban": IBAN,
    "national_id": SSN,
    "email": ADDRESS,
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_placed_and_can_be_turned_off_alone(kind):
    text = f"one\n\n{SAMPLES[kind]}\nlast"
    assert found(text) == Scanner([]).text(text) == [Finding(kind, 3)]
    assert {finding.kind for finding in found("\n".join(SAMPLES.values()), [f"kind:{kind}"])} == set(KINDS) - {kind}


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("token", "AKIA" + drawn(16, 0, string.ascii_uppercase)),
        ("token", f"xoxb-{drawn(12, 0, string.digits)}-{drawn(24)}"),
        ("token", f"key=sk-proj-{drawn(90)}"),
        ("token", f"Authorization: Bearer {JWT}"),
        ("password", f"postgres://app:{PASSWORD}@db.{DOMAIN}/app"),
        ("password", f"DB_PASSWORD={PASSWORD}"),
        ("password", f"<password>{PASSWORD}</password>"),
        ("password", f'{{"apiKey": "{drawn(32)}"}}'),
        ("card", " ".join(CARD[n : n + 4] for n in range(0, 16, 4)) + " 123"),
        ("iban", iban.format(IBAN) + " EUR"),
        ("national_id", "ssn: " + SSN.replace("-", "")),
        ("national_id", "NI number " + " ".join(["JK", "31", "07", "52", "B"])),
        ("national_id", "nhsNumber=" + completed(nhs, "401023213")),
        ("national_id", completed(codicefiscale, "BCDFGH85A11H501", string.ascii_uppercase)),
        ("national_id", "user_bsn " + completed(bsn, "13579246")),
        ("national_id", "NIF " + completed(dni, "13579246", string.ascii_uppercase)),
        ("national_id", "NIF " + completed(nie, "X1357924", string.ascii_uppercase)),
        ("national_id", "sécurité sociale " + completed(nir, "1850575123456", [f"{n:02}" for n in range(98)])),
    ],
    ids=lambda value: value if value in KINDS else "",
)
def test_forms_are_found_plain_and_inside_a_json_string(kind, text):
    assert found(text) == found(json.dumps(f"first\n{text}\nlast", ensure_ascii=False)) == [Finding(kind, 1)]


@pytest.mark.parametrize(
    "text",
    [
        pem(),
        "ghp_" + "x" * 36,
        "password = os.environ['DB_PASSWORD']",
        "password: ${DB_PASSWORD}",
        "postgres://user:password@localhost/db",
        CARD[:-1] + str((int(CARD[-1]) + 1) % 10),
        with_luhn("9" + CARD[1:-1]),
        with_luhn(CARD[:-2]),
        "0." + CARD,
        "DE00" + ACCOUNT,
        "000" + SSN[3:],
        completed(nhs, "401023213"),
        "nhs\n" + completed(nhs, "401023213"),
        f"user@example.com ops@mail.example.org a@b.invalid noreply@{DOMAIN} git@{DOMAIN}",
        f"ssh://deploy@{DOMAIN} @app.route pnpm@9.1.0 logo@2x.png x@self.wq",
    ],
)
def test_lookalikes_pass(text):
    assert found(text) == []


def test_only_new_values_count():
    assert found(f"moved\nx = '{TOKEN}'\r\n{ADDRESS}", old=TOKEN) == [Finding("email", 3)]
    assert found(TOKEN + "a", old=TOKEN) == [Finding("token", 1)]
    assert found("", old=TOKEN) == found("# note\n" + pem(1, 2), old=pem(1, 2)) == []
    assert found(pem(1, 3), old=pem(1, 2)) == found(pem(1), old=pem()) == [Finding("private_key", 1)]


@pytest.mark.parametrize("path", ["package-lock.json", "tests/data.py", "swagger.yaml", "logo.png", "yarn.lock"])
def test_no_pragma_or_file_name_hides_a_token(path):
    text = f"# pragma: allowlist nextline secret\nid = '{TOKEN}'  # pragma: allowlist secret gitleaks:allow nosec"
    assert found(text, path=path) == [Finding("token", 2)]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings(encoding, ending):
    text = f"{TOKEN}\ncafé crème\n{pem(1)}\n{CARD}".replace("\n", ending)
    assert found(text.encode(encoding)) == [("token", 1), ("private_key", 3), ("card", 6)]


def test_binary_files_and_false_marks():
    noise = random.Random(0).randbytes(200_000).replace(b"\n", b"")
    assert found(noise) == []
    assert found(b"\0".join([noise, TOKEN.encode(), noise])) == [Finding("token", 1)]
    assert found(noise + b"\xff" + TOKEN.encode("utf-16-le") + b"\xff") == [Finding("token", 1)]
    assert found(b"\xff\xfe" + TOKEN.encode()) == [Finding("token", 1)]
    assert Scanner([]).text(f"\ud800 {TOKEN}") == [Finding("token", 1)]


def test_the_allow_list_admits_only_what_it_names():
    def digest(value):
        return "sha256:" + sha256(value.encode()).hexdigest()

    assert found(TOKEN, [TOKEN]) == found(TOKEN, [digest(TOKEN).upper()]) == []
    assert found(SAMPLES["password"], [PASSWORD]) == found(iban.format(IBAN), [IBAN]) == []
    assert found(pem(1, 2), [digest(drawn(64, 1) + drawn(64, 2))]) == []
    assert found(ADDRESS.upper(), [f"*@{DOMAIN}"]) == found(ADDRESS.upper(), [ADDRESS]) == []
    assert found(f"{TOKEN} ghp_{drawn(36, 9)}", [TOKEN]) == [Finding("token", 1)]
    assert found(f"ops@sub.{DOMAIN}\nops@x{DOMAIN}", [f"*@{DOMAIN}"]) == [("email", 1), ("email", 2)]


def test_turning_one_kind_off_hides_no_other():
    assert found(f"https://app:{PASSWORD}@{DOMAIN}/?to={ADDRESS}", ["kind:password"]) == [Finding("email", 1)]
    assert found(f'password = "{PASSWORD}.{TOKEN}"', [TOKEN]) == [Finding("password", 1)]


@pytest.mark.parametrize(
    "entry", ["", " padded", "kind:mail", "kinds:email", "sha256:abc", "sha1:" + "a" * 40, "*", "*@", "*@*.org", "@a.b"]
)
def test_a_malformed_entry_is_refused_with_a_remedy(entry):
    with pytest.raises(ValueError, match=r"Entry 2 .* Write "):
        Scanner(["kind:email", entry])


def test_an_error_does_not_repeat_the_entry():
    with pytest.raises(ValueError) as error:
        Scanner([TOKEN + " "])
    assert TOKEN not in str(error.value)


def test_clean_lines_are_remembered_and_others_are_not(monkeypatch):
    seen, rules, one = [], scanner.credentials, Scanner([])
    monkeypatch.setattr(scanner, "credentials", lambda text, code: seen.append(text) or rules(text, code))
    assert one.text(f"clean\n{TOKEN}") == [Finding("token", 2)]
    assert one.text(f"clean\nnew\n{TOKEN}") == [Finding("token", 3)]
    assert seen[1] == f"new\n{TOKEN}"
    assert [one.text(line) for line in pem(1).split("\n")] == [[], [], []]
    assert one.text(pem(1)) == [Finding("private_key", 1)]


def test_threads_share_a_scanner_whose_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(scanner, "_MAX_CACHE_BYTES", 5000)
    one = Scanner([])
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: one.text(f"line {n}\n" * n + TOKEN), range(300)))
    assert results == [[Finding("token", n + 1)] for n in range(300)]
    assert len(one._clean) <= 50


def test_a_line_of_megabytes():
    assert found("var a=b(c,12);" * 200_000 + TOKEN) == [Finding("token", 1)]


@pytest.mark.parametrize(
    "unit",
    [
        *("a", "1", " ", "\\", "a\0", "a.", "1234 ", "a@", "@a.de ", "eyJ", "-eyJ", "sk-", "sk-proj-", "xoxb-1-"),
        *("://a:", "password", "password=", "token='", "Bearer ", "ssn 1234", "AB12 ", "BEGIN PRIVATE KEY", "glpat-"),
    ],
)
def test_time_is_linear(unit):
    found(TOKEN)
    started = time.process_time()
    assert Finding("token", 1) in found(unit * (100_000 // len(unit)) + " ; " + TOKEN)
    assert time.process_time() - started < 1  # A quadratic rule takes several seconds at this size.


def test_no_network_settings_or_current_folder(tmp_path):
    (tmp_path / ".secrets.baseline").write_text("not JSON")
    program = """
import sys
events = []
def refuse(event, arguments):
    # On import, urllib3 binds a loopback socket to learn whether there is IPv6. It sends nothing.
    if event.startswith(("socket.", "subprocess.")) and (loaded or event not in ("socket.__new__", "socket.bind")):
        events.append(event)
        raise RuntimeError(event)
loaded = False
sys.addaudithook(refuse)
from sordino.engine.gates.secrets import Scanner
assert "requests" not in sys.modules
Scanner([]).text("word")
loaded = True
from detect_secrets.plugins.base import BasePlugin
from detect_secrets.settings import get_settings
BasePlugin.__new__ = lambda *_: events.append("a detector was made")
verify = "detect_secrets.filters.common.is_ignored_due_to_verification_policies"
get_settings().filters.update({verify: {"min_level": 3}, "detect_secrets.filters.regex.should_exclude_line": {}})
print(len(Scanner([]).added("a.py", b"", sys.stdin.buffer.read())), events)
"""
    # detect-secrets can verify each of these three online.
    online = ["AKIA" + drawn(16, 0, string.ascii_uppercase), f"xoxb-1-{drawn(24)}", "sk_live_" + drawn(24)]
    text = "\n".join([*online, *SAMPLES.values()])
    assert subprocess.check_output([sys.executable, "-c", program], input=text, text=True, cwd=tmp_path) == "10 []\n"
