"""The verifier's verdicts and exit codes, on real evidence."""

import json
import zipfile

import pytest

import forger
from harness import BIN, task


def command(sample, *arguments):
    return sample.site.call(BIN / "sordino-verify", *arguments)


def test_the_four_exit_codes(sample, tmp_path):
    other = forger.public_key(sample.key.split("+")[0], bytes(32))
    assert command(sample, sample.pack, "--key", sample.key).code == 0
    assert command(sample, sample.pack, "--key", other).code == 1
    assert command(sample, tmp_path / "absent.zip", "--key", sample.key).code == 2
    assert command(sample, tmp_path).code == 2
    assert command(sample, sample.pack, "--key", sample.key[:-4] + "AAAA").code == 2
    assert command(sample, sample.pack, "--key", "").code == 2
    assert command(sample).code == 2
    unpinned = command(sample, sample.pack)
    assert (unpinned.code, "No key was pinned" in unpinned.out) == (3, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_key_files_work_however_they_were_saved(sample, tmp_path, encoding):
    (tmp_path / "key").write_bytes(f"# from the operator\r\n {sample.key} \r\n\r\n".encode(encoding))
    (tmp_path / "hmac").write_bytes(f"{forger.secret(sample.site.state, 'hmac').hex().upper()}\r\n".encode(encoding))
    ran = command(sample, sample.pack, "--key", tmp_path / "key", "--hmac-key", tmp_path / "hmac", "--json")
    assert (ran.code, ran.json["checks"]["mac"]["result"]) == (0, "proven")


def test_a_pack_of_one_run_shows_nothing_of_the_others_and_no_key(sample):
    members = forger.members_of(sample.pack)
    everything = b"".join(members.values())
    assert sorted(name for name in members if name.startswith("receipts/")) == [
        f"receipts/{sample.run}.{t}.cose" for t in "ab"
    ]
    assert b"SECRET-PROMPT" in everything
    keys = [forger.secret(sample.site.state, name) for name in ("signing", "hmac")]
    assert not any(
        secret in everything for secret in (b"FIRST-RUN", b"LAST-RUN", *keys, *(k.hex().encode() for k in keys))
    )
    result = sample.verify(sample.pack, hmac=True)
    assert (result.exit_code, result.facts["runs"], result.facts["hidden"] > 0) == (0, 1, True)
    whole = sample.verify(sample.whole, hmac=True)
    assert (whole.exit_code, whole.facts["runs"], whole.facts["hidden"]) == (0, 3, 0)


def test_a_receipt_stands_alone_and_names_who_wrote_each_file(sample, tmp_path):
    (tmp_path / "receipt").write_bytes(forger.members_of(sample.pack)[f"receipts/{sample.run}.a.cose"])
    result = sample.verify(tmp_path / "receipt")
    landed = result.facts["landed"]
    assert (result.exit_code, landed["agent"], landed["model"], landed["cost"]) == (0, "coder", "scripted", 86)
    assert [file["path"] for file in landed["files"]] == ["src/a"]
    assert sample.verify(tmp_path / "receipt", pinned=False).exit_code == 3


def test_no_byte_of_a_receipt_can_change(sample, tmp_path):
    receipt = forger.members_of(sample.pack)[f"receipts/{sample.run}.a.cose"]
    for at in range(len(receipt) + 1):
        (tmp_path / "receipt").write_bytes(
            receipt[:at] + bytes([(receipt + b"\0")[at] ^ 1 << at % 8]) + receipt[at + 1 :]
        )
        assert sample.verify(tmp_path / "receipt").exit_code == 1, at


def test_a_tail_after_the_checkpoint_needs_the_hmac_key(sample, tmp_path):
    state = sample.state_copy(tmp_path)
    forger.rewrite(state, [*sample.site.records(), {"type": "note", "informational": True}], sign=False)
    assert [sample.verify(state, *how).exit_code for how in ((True, False), (True, True), (False, True))] == [3, 0, 3]
    log = (state / "log.jsonl").read_bytes()
    (state / "log.jsonl").write_bytes(log[:-9])
    assert sample.verify(state, hmac=True).exit_code == 3
    (state / "log.jsonl").write_bytes(log.replace(b'"note"', b'"nota"'))
    assert sample.verify(state, hmac=True).failure.check == "mac"


@pytest.mark.parametrize(("more", "code"), [({}, 3), ({"informational": True}, 0)])
def test_an_unknown_record_prevents_exit_0_unless_informational(sample, tmp_path, more, code):
    state = sample.state_copy(tmp_path)
    forger.rewrite(state, [*sample.site.records(), {"type": "from.the.future", **more}])
    assert sample.verify(state).exit_code == code


@pytest.mark.parametrize("hmac", [False, True])
def test_any_edited_record_is_named(sample, tmp_path, hmac):
    state = sample.state_copy(tmp_path)
    lines = forger.lines_of(state)
    for seq, line in enumerate(lines):
        edited = [*lines[:seq], line.replace(b'"time":"2', b'"time":"1'), *lines[seq + 1 :], b""]
        (state / "log.jsonl").write_bytes(b"\n".join(edited))
        assert sample.verify(state, hmac=hmac).failure.seq == seq


@pytest.mark.parametrize(
    ("damage", "check"),
    [
        (lambda state, run: next(state.glob(f"receipts/{run}.a.*")).unlink(), "receipts"),
        (
            lambda state, run: next(state.glob(f"receipts/{run}.a.*")).replace(state / f"receipts/{run}.b.cose"),
            "receipts",
        ),
        (lambda state, run: (state / "content" / run).unlink(), "content"),
        (lambda state, run: (state / "content" / run).write_bytes(b""), "content"),
        (
            lambda state, run: (path := state / "content" / run).write_bytes(
                path.read_bytes().replace(b"SECRET", b"PUBLIC")
            ),
            "content",
        ),
        (lambda state, run: (state / "checkpoint").unlink(), "signature"),
    ],
)
def test_a_damaged_state_folder_fails(sample, tmp_path, damage, check):
    state = sample.state_copy(tmp_path)
    damage(state, sample.run)
    assert sample.verify(state).failure.check == check


def test_the_verifiers_output_stays_text(sample, tmp_path):
    state = sample.state_copy(tmp_path)
    forger.rewrite(state, [*sample.site.records(), {"type": "x\x1b[2J\nVERIFIED"}])
    out = command(sample, state, "--key", sample.key).out
    assert r"x\x1b[2J\nVERIFIED" in out
    assert json.loads(command(sample, state, "--json").out)["verdict"] == "unproven"


@pytest.mark.slow
def test_a_pack_of_very_repetitive_output_is_not_taken_for_a_bomb(site):
    site.run(*(task(f"t{n}", f"echo {n}; head -c 1000000 /dev/zero") for n in range(30)))
    site.sordino("export", "-o", "pack.zip")
    with zipfile.ZipFile(site.repo / "pack.zip") as pack:
        assert pack.getinfo("content/frames").file_size > 30_000_000
    assert site.verify(site.repo / "pack.zip").code == 0


def test_the_summary_shows_each_landings_record_whole(sample):
    runs = json.loads(command(sample, sample.site.state, "--summary", "--json").out)["summary"]["runs"]
    landed = [record for record in map(json.loads, forger.lines_of(sample.site.state)) if record["type"] == "landed"]
    assert [task["landed"] for run in runs for task in run["tasks"] if task["landed"]] == landed != []


def test_a_genuine_receipt_under_another_checkpoint_is_out_of_place(sample, tmp_path):
    state, name = sample.state_copy(tmp_path), f"receipts/{sample.run}.a.cose"
    (state / name).write_bytes(forger.members_of(sample.pack)[name])
    assert "has another checkpoint than this log" in sample.verify(state).failure.reason
