"""A folder of .eml files counts as an mbox does."""

import pytest

from support.release.mails import (
    AYES,
    HASH1,
    call,
    count_at,
    mail,
    votes,
)
from tenure_release.errors import BadInput


def save(folder, name, entry, encode=lambda text: text.encode()):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(encode(entry.decode().partition("\n")[2]))


def test_folder_counts_however_each_mail_was_saved(tmp_path, capsys):
    save(tmp_path, "z call.eml", call(), lambda text: text.replace("\n", "\r\n").encode())
    save(tmp_path, "2.EML", mail("voter2", "+1"), lambda text: text.encode("utf-8-sig"))
    save(tmp_path, "later/3.eml", mail("voter3", "+1"), lambda text: text.encode("utf-16"))
    (tmp_path / "4.eml").write_bytes(mail("voter4", "+1"))
    (tmp_path / "._4.eml").write_bytes(b"\0\5")
    (tmp_path / "5.msg").touch()
    result = count_at(tmp_path, manifest_sha256=HASH1)
    assert (result.outcome, len(result.ballots)) == ("passed", 3)
    assert "they are not .eml files: 5.msg" in capsys.readouterr().err

    (tmp_path / "kept").write_bytes(result.source.content)
    assert count_at(tmp_path / "kept") == result


def test_mail_inside_a_saved_mail_casts_no_ballot(tmp_path):
    save(tmp_path, "1.eml", call())
    save(tmp_path, "2.eml", mail("guest", b"See:\n\n" + AYES))
    assert votes(count_at(tmp_path)) == {}


def test_bad_folder_is_refused_with_the_file(tmp_path):
    with pytest.raises(BadInput, match=r"holds no \.eml file"):
        count_at(tmp_path)
    save(tmp_path, "1.eml", call())
    (tmp_path / "2.eml").write_text("+1")
    with pytest.raises(BadInput, match=r"2\.eml is not a mail: line 1"):
        count_at(tmp_path)
