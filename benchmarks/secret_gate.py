"""The secret scanner's misses, false alarms and speed. Named `secrets.py`, it would hide Python's own module."""

import argparse
import base64
import json
import random
import re
import statistics
import string
import subprocess
import sys
import tarfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path

from sordino.engine.gates.secrets import KINDS, Scanner

# Model-labelled: the kind (- for a hard negative), a file name, and the text. ¶ ends a line, and `fill` makes each
# «value». Every third case is held out: never change a rule for one, and add cases only at the end.
CASES = r"""
private_key id_rsa -----BEGIN RSA «PK»-----¶«b64»¶«b64»¶«b20»==¶-----END RSA «PK»-----
private_key id_ed25519 -----BEGIN OPENSSH «PK»-----¶«b70»¶«b70»¶-----END OPENSSH «PK»-----
private_key sa.json {"private_key": "-----BEGIN «PK»-----\n«b64»\n«b64»\n-----END «PK»-----\n"}
private_key tls.yaml key: |¶    -----BEGIN EC «PK»-----¶    «b64»¶    «b36»¶    -----END EC «PK»-----
private_key Keys.java String k = "-----BEGIN «PK»-----\n" +¶    "«b64»\n" +¶    "«b64»\n";
private_key old.pem -----BEGIN RSA «PK»-----¶Proc-Type: 4,ENCRYPTED¶DEK-Info: AES-128-CBC,«H32»¶¶«b64»¶«b64»
private_key key.asc -----BEGIN PGP «PK» BLOCK-----¶¶«b64»¶«b64»¶=«b4»
private_key a.ppk PuTTY-User-Key-File-3: ssh-ed25519¶Public-Lines: 1¶«b64»¶Private-Lines: 1¶«b48»
private_key .env KEY="-----BEGIN ENCRYPTED «PK»----- «b64» «b64» -----END ENCRYPTED «PK»-----"
private_key jwk.json {"kty":"EC","crv":"P-256","x":"«u43»","y":"«u43»","d":"«u43»"}
private_key kubeconfig     client-key-data: LS0tLS1CRUdJTiBSU0Eg«a200»
private_key key.go const key = `-----BEGIN «PK»-----¶«b64»¶-----END «PK»-----`
token credentials aws_access_key_id = AKIA«U16»
token deploy.sh git clone https://ghp_«a36»@github.com/org/repo
token ci.yml   GH: github_pat_«a22»_«a59»
token setup.sh curl -H "PRIVATE-TOKEN: glpat-«u20»" $URL
token bot.py client = WebClient("xoxb-«d12»-«d13»-«a24»")
token alert.yml url: https://hooks.slack.com/services/T«U8»/B«U10»/«a24»
token pay.js const stripe = require('stripe')('sk_live_«a99»');
token llm.py OpenAI(api_key="sk-proj-«u74»T3BlbkFJ«u74»")
token .env ANTHROPIC_API_KEY=sk-ant-api03-«u93»AA
token map.html <script src="https://maps.googleapis.com/maps/api/js?key=AIza«u35»&v=3">
token .npmrc //npm.corp.invalid/:_authToken=npm_«a36»
token .pypirc password = pypi-AgEIcHlwaS5vcmc«u120»
token mail.rb SendGrid::API.new(api_key: 'SG.«u22».«u43»')
token app.config <add value="AccountName=st;AccountKey=«b86»==;EndpointSuffix=core.windows.net"/>
token api.http Authorization: Bearer «jwt»
token train.ipynb "login(\"hf_«l34»\")\n",
token notify.sh curl https://api.telegram.org/bot«d10»:AA«u33»/sendMessage
token bot.js client.login("M«a25».«a6».«u38»")
token main.tf   token = "dop_v1_«h64»"
token yarn.lock   resolved "https://x:ghs_«a36»@codeload.github.com/org/repo"
token vault.sh vault login hvs.«u95»
token list.php $mc->setConfig(['k' => '«h32»-us14']);
token sms.py Client("SK«h32»", other)
token shop.js headers: {'X-Shopify-Access-Token': 'shpat_«h32»'}
token oauth.json "client_secret":"GOCSPX-«u28»"
token notes.md The Grafana account uses glsa_«a32»_«h8» for now.
token run.log s3 GET ?X-Amz-Credential=ASIA«U16»%2F20260101%2Feu-west-1
token hook.py post("https://discord.com/api/webhooks/«d18»/«u68»")
token keys.txt AGE-SECRET-KEY-1«U58»
token issue.ts new LinearClient({ k: "lin_api_«a40»" })
password .env DATABASE_URL=postgres://app:«a14»@db.internal:5432/app
password settings.py BROKER = "amqp://worker:«word»«d4»@mq:5672//"
password cache.yml url: redis://:«h32»@cache:6379/0
password db.js connect("mongodb+srv://svc:«a8»%40«d2»@cluster0.«l5».mongodb.net/db")
password settings.py     'PASSWORD': '«pw»',
password compose.yml       POSTGRES_PASSWORD: «word»«d4»
password application.properties spring.datasource.password=«pw»
password Db.java private static final String DB_PASSWORD = "«word»#«d3»";
password db.go password := "«a18»"
password web.config connectionString="Server=db;User Id=sa;Password=«word»!«d2»;"
password settings.xml <password>«a16»</password>
password credentials aws_secret_access_key = «b40»
password settings.py SECRET_KEY = 'django-insecure-«a12»(«a9»$«a12»)#«a12»'
password config.json {"apiKey": "«h32»"}
password config.php 'client_secret' => '«u40»',
password init.sql CREATE USER app WITH PASSWORD '«pw»';
password init.sql CREATE USER 'app'@'%' IDENTIFIED BY '«pw»';
password backup.sh mysqldump -u root -p«a12» shop
password call.sh curl -H 'Authorization: Bearer «a40»' $URL
password call.py headers = {"Authorization": "Basic «b30»=="}
password Dockerfile ENV ADMIN_PASSWORD «word»«d4»
password Mail.java sender.setPassword("«pw»");
password config.rs const API_TOKEN: &str = "«a32»";
password wifi.yml passphrase: "«l6» «l5» «l7» «l5»"
password login.sh docker login -u ci --password «a20» hub.internal
password app.py pw = os.environ.get("DB_PASSWORD", "«pw»")
password .env SMTP_PASS=«l16»
password wp-config.php define('DB_PASSWORD', '«pw»');
password .env export JWT_SECRET=«h64»
password fetch.sh curl -u deploy:«a16» https://repo.internal/a.jar
password config.toml api_key = "«h8»-«h4»-«h4»-«h4»-«h12»"
password .netrc machine repo.internal login ci password «a16»
card orders.csv 1042,«card:4:16»,12/29,EUR
card ticket.txt The customer read out «card:51:4-4-4-4» on the phone.
card pay.json {"pan": "«card:37:15»"}
card note.md Amex «card:34:4 6 5», expires in May
card app.log charge failed card=«card:2221:16» code=51
card seed.sql INSERT INTO cards VALUES (7, '«card:6011:16»');
card mail.txt Card: «card:4:4 4 4 4» 123
card pay.xml <Number>«card:3530:16»</Number>
card form.txt number «card:62:19»
card diners.yml number: «card:36:14»
card chat.txt my card is «card:55:4 4 4 4».
card maestro.csv 7;«card:6759:16»;ok
iban pay.csv 17,«iban:DE:18»,250.00
iban invoice.txt Pay to «iban :FR:23» within 30 days
iban sepa.xml <IBAN>«iban:ES:20»</IBAN>
iban invoice.md «iban :BE:12» EUR 40
iban payee.json {"account":"«iban:GB:NWBK14»"}
iban payee.py ACCOUNT = "«iban:NL:ABNA10»"
iban mail.txt IBAN:«iban :CH:17»
iban url.log GET /pay?to=«iban:AT:16»&sum=4
iban chat.txt send it to «ibanlower:DE:18» please
national_id staff.csv 311,«id:us.ssn:5##-##-####»,active
national_id person.json {"ssn": "«id:us.ssn:4########»"}
national_id form.txt Social Security Number: «id:us.ssn:3## ## ####»
national_id hr.txt National Insurance number: JK «d2» «d2» «d2» B
national_id patient.json {"nhsNumber": "«id:gb.nhs:4#########»"}
national_id letter.txt NHS No. «id:gb.nhs:6## ### ####»
national_id klant.yml bsn: «id:nl.bsn:1########»
national_id cliente.txt DNI «id:es.dni:########@»
national_id lohn.txt Steuer-ID: «id:de.idnr:4# ### ### ###»
national_id paie.txt Numéro de sécurité sociale : «id:fr.nir:1 8# 05 75 ### ### ##»
national_id clienti.csv 9,«id:it.codicefiscale:@@@@@@8#A1#H501@»
national_id osoba.xml <pesel>«id:pl.pesel:8#031######»</pesel>
national_id kund.py personnummer = "«id:se.personnummer:8#041#-####»"
national_id asiakas.txt asiakas «id:fi.hetu:1#058#-2##@»
national_id patients.csv id,nhs_number¶1,«id:gb.nhs:4#########»
national_id payroll.txt PPS number «id:ie.pps:#######@»
national_id staff.csv 12,JK«d6»C,full time
national_id lid.txt Rijksregisternummer «id:be.nn:8#.03.1#-###.##»
email users.csv 4,billing@«l9».com,active
email setup.py author_email="maintainers@«l8».org",
email page.html <a href="mailto:sales@«l8».co.uk">Write</a>
email README.md Write to support@«l8».io.
email app.log login failed for <office+eu@mail.«l8».de>
email seed.sql INSERT INTO users VALUES ('accounts.payable@«l8».fr');
email to.json {"to":["HR@«L8».COM"]}
email access.log GET /reset?user=helpdesk%40«l8».com
email team.yml owner: desk@«l8».solutions
email list.txt info@«l8».pl;press@«l8».nl
email card.vcf EMAIL;TYPE=work:reception@«l7».ch
email site.md Contact: webmaster at «l8» dot org
- pem.py if line.startswith("-----BEGIN RSA «PK»-----"):
- README.md -----BEGIN «PK»-----¶...¶-----END «PK»-----
- cert.pem -----BEGIN CERTIFICATE-----¶«b64»¶«b64»¶-----END CERTIFICATE-----
- pub.pem -----BEGIN PUBLIC KEY-----¶«b64»¶-----END PUBLIC KEY-----
- known_hosts host ssh-ed25519 AAAAC3NzaC1lZDI1NTE5«b48»
- package-lock.json "integrity": "sha512-«b86»==",
- go.sum golang.org/x/oauth2/token v0.0.0-20240101120000-«h12» h1:«b43»=
- requirements.txt     --hash=sha256:«h64»
- README.md export GITHUB_TOKEN=ghp_«x36»
- README.md OPENAI_API_KEY=sk-«x48»
- style.css .sk-folding-cube-container-with-a-long-name { top: 0 }
- ci.yml token: ${{ secrets.GITHUB_TOKEN }}
- compose.yml POSTGRES_PASSWORD: ${DB_PASSWORD:-}
- app.py password = os.environ["DB_PASSWORD"]
- app.py connect(user=user, password=password2)
- app.ts   password: Uint8Array;
- app.js const token = response.data.accessToken2
- en.json "password": "Enter your password",
- de.json "password": "Kennwort",
- form.js const PASSWORD = "auth/reset-password";
- deploy.yml secret: tls-cert-prod-2024
- lexer.py token = "STRING_LITERAL_V2"
- README.md postgres://user:password@localhost:5432/db
- db.py url = f"postgresql://{user}:{pw}@{host}/{name}"
- db.go dsn := fmt.Sprintf("mysql://%s:%s@%s/db", u, p, h)
- .env.example API_KEY=<your-api-key>
- values.yml password: "{{ vault_db_password }}"
- app.yml password: /run/secrets/db_pw
- run.sh PWD=$(pwd)/build2
- env.log PWD=/srv/build/app2
- test_login.py client.login(username="user", password="testpass123")
- users.yml password: "$2b$12$«a53»"
- tok.json "pad_token": "<|endoftext|>",
- api.md Authorization: Bearer YOUR_ACCESS_TOKEN_GOES_HERE
- page.json {"nextPageToken": "«a32»"}
- opt.c if (pass == MAX_PASSES-1) break;
- check.js password: /^(?=.*\d).{8,}$/,
- app.csproj <Reference Include="System, PublicKeyToken=«h16»" />
- main.tf password = random_password.db1.result
- schema.sql password VARCHAR(255) NOT NULL,
- ids.json {"id": "«h8»-«d4»-«d4»-«d4»-«d12»"}
- time.py NOW_US = 17«d14»
- math.py x = 0.«card:4:16»
- math.js const MAX = 9007199254740991, HALF = 4503599627370496;
- order.txt order «card:9:16»
- phone.txt IMEI «card:35:15»
- table.txt 2019 2020 2021 2022 2023 2024
- trace.json {"span": «card:4:16»}
- hex.txt DE12«H18»
- form.html placeholder="DE00 0000 0000 0000 0000 00"
- book.txt ISBN 978-3-«d2»-«d6»-0
- form.html placeholder="000-00-0000"
- phone.txt Call 555-«d3»-«d4»
- parts.csv bolt,4«d2»-1«d1»-1«d3»,steel
- model.py ssn = models.CharField(max_length=11)  # since 20240101
- log.txt className=«d9» businessName=«d9»
- test_mail.py send("user@example.com", "admin@mail.example.org")
- commit.txt Signed-off-by: bot <41«d6»+bot@users.noreply.github.com>
- .gitmodules url = git@github.com:org/repo.git
- app.py @app.route("/")¶@pytest.mark.slow
- package.json "packageManager": "pnpm@9.1.0", "x": "@scope/pkg@latest"
- index.html <img srcset="logo@2x.png 2x, icon@3x.webp 3x">
- model.py y = x@self.weight + q@k.mT
- ci.yml uses: actions/checkout@v4.1.1
- deploy.sh scp app.tar deploy@build.«l6».com:/srv/
- sshd_config Ciphers aes256-gcm@openssh.com
- units.txt systemctl start getty@tty1.service
- Main.kt return@forEach.also { this@Outer.id }
- cron.txt MAILTO=root@localhost
- Dockerfile FROM python@sha256:«h64»
"""
ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "b": string.ascii_letters + string.digits + "+/",
    "u": string.ascii_letters + string.digits + "-_",
    "U": string.ascii_uppercase + "234567",
    "h": "0123456789abcdef",
    "H": "0123456789ABCDEF",
    "d": string.digits,
    "l": string.ascii_lowercase,
    "L": string.ascii_uppercase,
    "x": "x",
}
TUNED = ("requests==2.32.3", "django==5.1.4", "paramiko==3.5.0", "sqlalchemy==2.0.36", "npm@10.9.2")
HELD_OUT = ("flask==3.1.0", "celery==5.4.0", "scrapy==2.12.0", "sequelize@6.37.5", "fastify@5.2.0")
DRAWS = 20


def fill(text: str, chance: random.Random) -> str:
    def draw(alphabet: str, count: int) -> str:
        return "".join(chance.choices(ALPHABETS[alphabet], k=count))

    def value(match: re.Match[str]) -> str:
        name, *rest = match[1].split(":")
        if name == "PK":
            return "PRIVATE KEY"
        if name == "word":
            return chance.choice(["Winter", "Harbour", "Maple", "Falcon", "Orange"])
        if name == "pw":
            return draw("a", 6) + chance.choice("!#%*@^") + draw("a", 4) + draw("d", 1)
        if name == "jwt":
            parts = (json.dumps(part).encode() for part in ({"alg": "HS256"}, {"sub": draw("d", 9)}))
            return ".".join([*(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts), draw("u", 43)])
        if name == "card":
            body = rest[0] + draw("d", sum(map(int, re.findall(r"\d+", rest[1]))) - len(rest[0]) - 1)
            digits = iter(body + import_module("stdnum.luhn").calc_check_digit(body))
            return re.sub(r"\d+", lambda group: "".join(next(digits) for _ in range(int(group[0]))), rest[1])
        if name.startswith("iban"):
            iban, account = import_module("stdnum.iban"), re.sub(r"\d+", lambda n: draw("d", int(n[0])), rest[1])
            number = rest[0] + iban.calc_check_digits(f"{rest[0]}00{account}") + account
            return str({"iban": number, "iban ": iban.format(number), "ibanlower": number.lower()}[name])
        while name == "id":
            number = re.sub("[#@]", lambda mark: draw("d" if mark[0] == "#" else "L", 1), rest[1])
            if import_module(f"stdnum.{rest[0]}").is_valid(number.replace(" ", "")):
                return number
        return draw(name[0], int(name[1:]))

    return re.sub("«(.+?)»", value, text).replace("¶", "\n")


def cases(held_out: bool) -> list[list[str]]:
    return [line.split(" ", 2) for n, line in enumerate(CASES.strip().split("\n")) if (n % 3 == 2) == held_out]


def labelled(held_out: bool) -> None:
    """A secret counts as found under any kind, since any finding stops the change."""
    total, wrong = Counter[str](), Counter[str]()
    for kind, path, text in cases(held_out):
        drawn = (fill(text, random.Random(f"{seed} {text}")).encode() for seed in range(DRAWS))
        errors = sum(bool(Scanner([]).added(path, b"", data)) == (kind == "-") for data in drawn)
        total[kind] += 1
        if errors:
            wrong[kind] += 1
            print(f"  wrong in {errors} of {DRAWS} draws: {kind} {path} {text}")
    print(", ".join(f"{kind} {wrong[kind]}/{total[kind]}" for kind in KINDS))
    missed, positives = wrong.total() - wrong["-"], total.total() - total["-"]
    print(f"missed {missed} of {positives}; false alarms on {wrong['-']} of {total['-']} hard negatives")


def files(package: str, cache: Path) -> Iterator[tuple[str, bytes]]:
    folder = cache / package
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        name = package.partition("==")[0]
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary", name, package]
        subprocess.check_output(pip if "==" in package else ["npm", "pack", "--silent", package], cwd=folder)
    with tarfile.open(next(folder.iterdir())) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                yield member.name, file.read()


def packages(held_out: bool, cache: Path, show: list[str]) -> None:
    for package in HELD_OUT if held_out else TUNED:
        scanner, kinds, lines, size, seconds = Scanner([]), Counter[str](), 0, 0, 0.0
        for path, data in files(package, cache):
            started = time.process_time()
            findings = scanner.added(path, b"", data)
            seconds += time.process_time() - started
            lines, size = lines + (0 if b"\0" in data else data.count(b"\n")), size + len(data)
            kinds.update(finding.kind for finding in findings)
            for kind, line in findings:
                if kind in show:
                    print(f"  {kind} {path}:{line}", repr(data.split(b"\n")[line - 1].strip()[:200])[1:])
        print(f"{package}: {lines} lines, {size / seconds / 1e6:.1f} MB/s, {dict(kinds)}", flush=True)


def speed(cache: Path) -> None:
    def timed(name: str, work: Callable[[], object]) -> None:
        rounds = []
        for _ in range(5):
            started = time.process_time()
            work()
            rounds.append(1000 * (time.process_time() - started))
        print(f"{name}: first {rounds[0]:.1f} ms, median {statistics.median(rounds):.1f} ms")

    source = b"".join(data for path, data in files(TUNED[1], cache) if re.search(r"/django/db/.*\.py$", path))
    request, warm = source[:200_000].decode(), Scanner([])
    one_line = (source.replace(b"\n", b" ") * 10)[:10_000_000]
    timed("one word, which loads the libraries", lambda: Scanner([]).text("word"))
    timed("a 200 KB request, all new", lambda: Scanner([]).text(request))
    timed("the same request again", lambda: warm.text(request))
    timed("one line of 10 MB", lambda: warm.added("bundle.js", b"", one_line))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["labelled", "packages", "speed"])
    parser.add_argument("--held-out", action="store_true", help="the cases or packages that no rule was tuned on")
    parser.add_argument("--show", nargs="*", default=[], choices=KINDS, help="print the lines found, to label them")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/sordino-tests/sources")
    options = parser.parse_args()
    if options.part == "labelled":
        labelled(options.held_out)
    elif options.part == "packages":
        packages(options.held_out, options.cache, options.show)
    else:
        speed(options.cache)


if __name__ == "__main__":
    main()
