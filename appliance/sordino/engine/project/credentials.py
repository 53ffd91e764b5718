"""Keeps credentials out of records, which cannot be erased. An error names the line that the credential comes from."""

from collections.abc import Sequence

from sordino._verify.records import ChangedPath, RunResumedBody, RunStartedBody, TaskPlannedBody
from sordino._verify.text import decode_path
from sordino.config.yamlfile import Document
from sordino.errors import SordinoError
from sordino.log.content import Content
from sordino.log.credentials.records import Found, Place, field_name, find_credential, refusal
from sordino.log.masking import remember_env

from . import Project

# Where the fields of `run.started` come from, if not from sordino.yaml.
_SOURCES = {
    "gates": "the policy",
    "policy": "the policy",
    "agents": "an agent's card",
    "endpoints": "the site's profile",
    "mirrors": "the site's profile",
}
# The keys of a plan's task, where they differ from the fields of `task.planned`.
_TASK_KEYS = {"task": "id", "checks": "done_when", "exists": "done_when"}


def _env(project: Project) -> dict[str, str]:
    """Return every value of `env` in the config. An agent's variables get a prefix, so that none hides another."""
    agents = project.config.agents.values()
    own = {f"{at}_{name}": value for at, agent in enumerate(agents) for name, value in agent.env.items()}
    return project.config.env | own


def _error(project: Project, found: Found) -> SordinoError:
    place = found.place
    section = place[0]
    if section == "gates":
        position = int(place[1]) - (1 if project.written.commits.check else 0)
        if position < 0:
            return project.document.error(("commits", "check"), refusal("the `check` of `commits`", found))
        if position < len(project.written.gates):
            return project.document.error((section, position, *place[2:]), refusal(f"the gate's `{place[-1]}`", found))
    if section == "setup":
        return project.document.error(place, refusal(f"the set-up step's `{place[2]}`", found))
    if section == "endpoints" and place[1:] and place[1] in project.written.endpoints:
        return project.document.error(place, refusal(f"the endpoint's `{place[-1]}`", found))
    source = _SOURCES.get(str(section), "the run's first record")
    return SordinoError(refusal(f"`{field_name(place)}`, from {source},", found))


def check_start(project: Project, started: RunStartedBody) -> None:
    """Raise if a `run.started` holds a credential."""
    # A card repeats the endpoints and the mirrors. Their own fields come first, since they give a clearer message.
    first = {"endpoints": started["endpoints"], "mirrors": started["mirrors"], "policy": started["policy"]}
    if found := find_credential({**first, **started}, _env(project)):
        raise _error(project, found)
    if project.config.commits.is_set and (found := find_credential(project.config.commits.subject, _env(project))):
        raise project.document.error(("commits", "subject"), refusal("the `subject` of `commits`", found))


def check_resumption(project: Project, started: RunStartedBody, resumed: RunResumedBody) -> None:
    """Raise if a `run.resumed` would add a credential to the log. One that the run began with is there already."""
    env = _env(project)
    changed = {name: value for name, value in resumed.items() if name != "agents" and value != started.get(name)}
    new = {name: value for name, value in changed.items() if not find_credential(started.get(name), env)}
    if found := find_credential(new, env):
        raise _error(project, found)


def check_task(
    project: Project, planned: TaskPlannedBody, message: str | None, document: Document, place: Place
) -> None:
    """Raise if a `task.planned` or its commit's message holds a credential. `place` is the task's place in its plan."""
    if found := find_credential({**planned, "message": message}, _env(project)):
        key = _TASK_KEYS.get(str(found.place[0]), found.place[0])
        raise document.error((*place, key), refusal(f"the task's `{key}`", found))


def names_a_credential(project: Project, files: Sequence[ChangedPath]) -> bool:
    """Return whether a change adds a file with a credential in its name, which its records would repeat."""
    added = (decode_path(file["path"]).decode(errors="replace") for file in files if file["old"] is None)
    return find_credential("\n".join(added), _env(project)) is not None


def remember_site_env(project: Project, content: Content) -> None:
    """Store the values of the profile's `env`, so that they are withheld like those in the recorded config."""
    remember_env(content, project.profile.settings.env)
