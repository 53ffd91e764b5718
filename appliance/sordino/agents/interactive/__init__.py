"""An agent's interactive form: the way to start it for a chat.

start.py      its arguments, variables and files for one attempt
own_files.py  the user's own instructions and settings, without credentials
settings.py   reads, merges and writes files of settings
"""

from .own_files import Brought, bring
from .start import require_chat_form

__all__ = ["Brought", "bring", "require_chat_form"]
