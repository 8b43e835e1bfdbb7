"""A ReAct executor for LangChain.

Every run ends on time and within budget, with the best answer available and a recorded reason.
Names load on first use, so that importing the package costs nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
