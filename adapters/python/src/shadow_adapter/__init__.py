"""Park OpenOPC's work items in Shadow Engine, and deliver the results."""

from ._server import start_server_in_thread
from .adapter import ShadowModeAdapter
from .config import ShadowConfig

__version__ = "0.1.0"
__all__ = ["ShadowConfig", "ShadowModeAdapter", "start_server_in_thread"]
