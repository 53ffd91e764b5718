"""Which skills a repository offers, and which are skipped."""

from harness import task


def skill(name, description="Does things."):
    return f"---\nname: {name}\ndescription: {description}\n---\nThe body.\n"


def test_an_odd_skill_is_skipped_with_a_note_and_the_others_are_offered(site):
    skills = site.repo / ".sordino/skills"
    site.commit(
        {".gitignore": ".env\n", "docs/style.md": "shared\n", ".claude/skills/theirs/SKILL.md": skill("theirs")}
    )
    site.write({".env": "KEY=1\n"})
    packs = ["good", "web/deep", "shares", "reads-env", "leaves", "reads-git", "loops"]
    site.write({f".sordino/skills/{pack}/SKILL.md": skill(pack.rpartition("/")[2]) for pack in packs})
    odd = {
        "colon/SKILL.md": skill("colon", "Tidies code: imports"),
        "spaces/SKILL.md": skill("My Skill"),
        "stray/notes.txt": "",
        "twin/SKILL.md": skill("good", "Another."),
    }
    site.write({f".sordino/skills/{name}": text for name, text in odd.items()})
    (site.home / "SKILL.md").write_text(skill("outside"))
    links = {
        "linked": "../../.claude/skills/theirs",
        "shares/style.md": "../../../docs/style.md",
        "reads-env/env": "../../../.env",
        "leaves/home": site.home,
        "reads-git/config": "../../../.git/config",
        "loops/again": "..",
        "outside": site.home,
        "dangling": "nowhere",
        "web/also": "deep",
    }
    for name, target in links.items():
        (skills / name).symlink_to(target)
    ran = site.run(task("a", "ls /sordino/skills > seen; cat /sordino/skills/shares/style.md >> seen"))
    assert (ran.code, site.read("seen").split()) == (0, ["deep", "good", "shares", "theirs", "shared"]), ran
    notes = [line.partition(f"{skills}/")[2] for line in ran.err.split("\n") if "a skill was skipped" in line]
    expected = ["colon", "dangling", "leaves", "loops", "outside", "reads-env", "reads-git", "spaces", "stray", "twin"]
    assert [note.split("/")[0].split()[0] for note in notes] == expected
