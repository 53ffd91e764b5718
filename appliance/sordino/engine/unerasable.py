"""Refuses a run whose records would hold a credential, and names the line that it comes from."""

from sordino._verify.records import Record
from sordino._verify.text import decode_path
from sordino.config.yamlfile import Document
from sordino.errors import SordinoError
from sordino.log.content import Content
from sordino.log.credentials.records import Found, Place, field_name, find_credential, refusal
from sordino.log.screen import remember_env

from .project import Project

# What a user calls the fields of `run.started` that do not come from sordino.yaml.
_SOURCES = {
    "policy": "the policy",
    "agents": "an agent's card",
    "endpoints": "the site's profile",
    "mirrors": "the site's profile",
}


def _env(project: Project) -> dict[str, str]:
    """Return every value of `env`, under a name that ends in its own."""
    agents = project.config.agents.values()
    own = {f"{at}_{name}": value for at, agent in enumerate(agents) for name, value in agent.env.items()}
    return project.config.env | own


def _error(project: Project, found: Found) -> SordinoError:
    place = found.place
    section, written = place[0], project.written
    if section == "gates" and int(place[1]) < len(written.gates):
        return project.document.error(place, refusal(f"the gate's `{place[-1]}`", found))
    if section == "endpoints" and place[1:] and place[1] in written.endpoints:
        return project.document.error(place, refusal(f"the endpoint's `{place[-1]}`", found))
    source = "the policy" if section == "gates" else _SOURCES.get(str(section), "the run's first record")
    return SordinoError(refusal(f"`{field_name(place)}`, from {source},", found))


def check_start(project: Project, started: Record) -> None:
    """Raise if a `run.started` record holds a credential."""
    # A card repeats the endpoints and mirrors, whose own fields make for a clearer message.
    in_order = {name: started[name] for name in ("endpoints", "mirrors", "policy")} | started
    if found := find_credential(in_order, _env(project)):
        raise _error(project, found)


def check_resumption(project: Project, started: Record, resumed: Record) -> None:
    """Raise if `run.resumed` would add a credential to the log. What the run began with is there already."""
    changed = {name: value for name, value in resumed.items() if name != "agents" and value != started.get(name)}
    env = _env(project)
    new = {name: value for name, value in changed.items() if not find_credential(started.get(name), env)}
    if found := find_credential(new, env):
        raise _error(project, found)


def check_task(project: Project, planned: Record, document: Document, place: Place) -> None:
    """Raise if a `task.planned` record holds a credential. `place` is the task's in its plan."""
    if found := find_credential(planned, _env(project)):
        key = {"task": "id", "checks": "done_when", "exists": "done_when"}.get(str(found.place[0]), found.place[0])
        raise document.error((*place, key), refusal(f"the task's `{key}`", found))


def names_a_credential(project: Project, files: list[Record]) -> bool:
    """Return whether a change adds a file with a credential in its name, which its records would repeat."""
    added = (decode_path(file["path"]).decode(errors="replace") for file in files if file["old"] is None)
    return find_credential("\n".join(added), _env(project)) is not None


def remember_site_env(project: Project, content: Content) -> None:
    """The recorded config lacks these values, and they are to be withheld as its own are."""
    remember_env(content, project.profile.settings.env)
