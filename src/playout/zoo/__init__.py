"""Ready problems, written as users would write them: `po.zoo.Blackjack()`, or the name "blackjack".

The classes, in `__init__.pyi`, load on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
