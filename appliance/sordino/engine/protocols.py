"""Decides, before a run, which agents need their wire protocol translated."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from sordino.agents import translation
from sordino.agents.catalog import Agent
from sordino.gateway.connection import Upstream
from sordino.sandbox.mounts import MountPlan

from .project import Project


class Wire(NamedTuple):
    translation: str | None = None  # The library and its version.
    note: str | None = None  # For the user.


def wires(
    project: Project, agents: Iterable[Agent], upstreams: Mapping[str, Upstream], view: MountPlan
) -> dict[str, Wire]:
    """By the agent's name. The view is given the library if any of them needs it."""

    @cache
    def offers(endpoint: str, protocol: str) -> tuple[bool | None, str]:
        listed = project.config.endpoints[endpoint].protocols
        if protocol == "gemini":
            return False, "the gateway does not pass"
        if listed is not None or protocol == "chat":
            return listed is None or protocol in listed, f"the endpoint `{endpoint}` does not list in `protocols`"
        from sordino.gateway.client import has_route

        found, answer = has_route(upstreams[endpoint], protocol)
        return found, f"the endpoint `{endpoint}` {'lacks' if found is False else 'may lack'} ({answer})"

    def wire(agent: Agent, endpoint: str) -> Wire:
        found, why = offers(endpoint, agent.recipe.protocol)
        if found:
            return Wire()
        said = f"the agent `{agent.name}` speaks {agent.recipe.protocol}, which {why}"
        if found is None:
            return Wire(None, f"{said}. It is not translated. To settle that, list the endpoint's `protocols`")
        if not offers(endpoint, "chat")[0]:
            raise project.document.error(("agents", agent.name), f"{said}. It needs an endpoint that has chat.")
        if (library := translation.library()) is None:
            message = f"{said}, and the library that translates it is not installed. {translation.REMEDY}"
            raise project.document.error(("agents", agent.name), message)
        view.mount(translation.library_folder())
        return Wire(library, f"{said}. It is translated to chat, by {library}")

    return {agent.name: wire(agent, agent.endpoint) if agent.endpoint else Wire() for agent in agents}
